# Writes GENERATED/TABLE.c: a qg_embedded_file array of the files in FOLDER that TABLE.list names.

file(READ ${GENERATED}/${TABLE}.list names)
string(STRIP "${names}" names)
set(text "#include \"catalog.h\"\n")
set(rows "")
foreach(name IN LISTS names)
  string(MAKE_C_IDENTIFIER "file_${name}" symbol)
  set(path ${FOLDER}/${name})
  file(SIZE ${path} bytes)
  string(APPEND text "__asm__(\".pushsection .rodata; .balign 4; ${symbol}: \"
        \".incbin \\\"${path}\\\"; .byte 0; .popsection\");
extern const char ${symbol}[] __attribute__((visibility(\"hidden\")));\n")
  string(APPEND rows "    {\"${name}\", ${symbol}, ${bytes}},\n")
endforeach()
file(WRITE ${GENERATED}/${TABLE}.c "${text}const qg_embedded_file ${TABLE}[] = {\n${rows}    {0},\n};\n")
