// RANKSIM_FATBIN is the file that nvcc has made of tasks/kernels.cu.
asm(".pushsection .rodata\n"
    ".balign 16\n"
    ".globl ranksim_kernels\n"
    ".hidden ranksim_kernels\n"
    "ranksim_kernels:\n"
    ".incbin \"" RANKSIM_FATBIN
    "\"\n"
    ".popsection\n");
