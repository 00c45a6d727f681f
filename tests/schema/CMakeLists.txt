ranksim_python_test(schema.AgreesWithTheReader schema_test.py $<TARGET_FILE:ranksim>)
