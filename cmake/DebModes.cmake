# CPack runs this before it packs. The folders would otherwise have the modes that the umask leaves.
execute_process(COMMAND chmod -R go+rX,go-w ${CPACK_TEMPORARY_DIRECTORY} COMMAND_ERROR_IS_FATAL ANY)
