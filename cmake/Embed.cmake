# Writes GENERATED/TABLE.c: a qg_embedded_file array of the files in FOLDER that TABLE.list names.
# Given ZSTD, the files travel as one frame, and the array points into the room that it unpacks to.

# Appends to `text` an array of the file's bytes and a zero.
macro(include_bytes symbol path)
  string(APPEND text "alignas(4) static const unsigned char ${symbol}[] = {
#embed \"${path}\" suffix(,)
    0};\n")
endmacro()

file(READ ${GENERATED}/${TABLE}.list names)
string(STRIP "${names}" names)
set(text "#include \"catalog.h\"\n")
set(rows "")
set(total 0)
foreach(name IN LISTS names)
  file(SIZE ${FOLDER}/${name} bytes)
  if(ZSTD)
    set(address "room + ${total}")
  else()
    string(MAKE_C_IDENTIFIER "file_${name}" address)
    include_bytes(${address} ${FOLDER}/${name})
  endif()
  string(APPEND rows "    {\"${name}\", ${address}, ${bytes}},\n")
  math(EXPR total "${total} + ${bytes}")
endforeach()

if(ZSTD)
  set(frame ${GENERATED}/${TABLE}.zst)
  execute_process(COMMAND ${CMAKE_COMMAND} -E cat ${names}
                  COMMAND ${ZSTD} -19 --quiet --force --stream-size=${total} -o ${frame}
                  WORKING_DIRECTORY ${FOLDER} COMMAND_ERROR_IS_FATAL ANY)
  file(SIZE ${frame} bytes)
  include_bytes(frame ${frame})
  string(APPEND text "alignas(4) static char room[${total}];
const qg_packed_files ${TABLE}_packed = {frame, ${bytes}, room, sizeof room};\n")
endif()
file(WRITE ${GENERATED}/${TABLE}.c "${text}const qg_embedded_file ${TABLE}[] = {\n${rows}    {},\n};\n")
