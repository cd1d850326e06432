# Builds kernels/ into the library: as text for NVRTC and OpenCL, as SPIR-V for Vulkan, and as
# machine code for each CPU vector layer. Every header in kernels/formats is a decoder.

set(kernels ${PROJECT_SOURCE_DIR}/kernels)
set(generated ${PROJECT_BINARY_DIR}/kernels)
file(GLOB_RECURSE gpu_files CONFIGURE_DEPENDS RELATIVE ${kernels} ${kernels}/*)
list(FILTER gpu_files EXCLUDE REGEX "^cpu/|host\\.h$")
list(FILTER gpu_files EXCLUDE REGEX "\\.glsl$")
file(GLOB decoders RELATIVE ${kernels}/formats ${kernels}/formats/*.h)
list(TRANSFORM decoders REPLACE "\\.h$" "")

# Kernels built once. On the CPU the first kind has a vector form, the second runs its portable
# body, and the third serves the CPU alone.
set(vector_kernels stage_q8 stage_float encode_q8_1 encode scan norm elementwise rope attend
                   rank_logits)
set(scalar_kernels quantize dequantize find_largest store_scales sample)
set(cpu_kernels quantize_spans find_largest_spans quantize_strips dequantize_strips)
foreach(decoder ${decoders})
  file(CONFIGURE OUTPUT ${generated}/${decoder}/format.h CONTENT "#include \"formats/${decoder}.h\"\n")
  file(STRINGS ${kernels}/formats/${decoder}.h is_float REGEX "define (DENSE_BYTES|HAS_HALVES)")
  set(${decoder}_kernels decode product_float)
  if(NOT is_float)
    list(APPEND ${decoder}_kernels product_q8)
  endif()
endforeach()

function(embed_files table folder zstd)
  list(TRANSFORM ARGN PREPEND ${folder}/ OUTPUT_VARIABLE paths)
  file(CONFIGURE OUTPUT ${generated}/${table}.list CONTENT "${ARGN}")
  add_custom_command(
    OUTPUT ${generated}/${table}.c
    COMMAND ${CMAKE_COMMAND} -DTABLE=${table} -DFOLDER=${folder} -DGENERATED=${generated}
            -DZSTD=${zstd} -P ${PROJECT_SOURCE_DIR}/cmake/Embed.cmake
    DEPENDS ${paths} ${generated}/${table}.list ${PROJECT_SOURCE_DIR}/cmake/Embed.cmake
    VERBATIM)
  target_sources(quadriga_objects PRIVATE ${generated}/${table}.c)
endfunction()

embed_files(qg_kernel_sources ${kernels} "" ${gpu_files})

# A module for each set of features that matters to the kernel: 1 is QG_HAS_DOT, 2 QG_HAS_SHUFFLE
# and 8 QG_HAS_TENSOR.
function(add_shader kernel decoder)
  set(feature_sets 0 3)
  if(kernel MATCHES "_matri")
    set(feature_sets 11)
  elseif(kernel MATCHES "^stage|q8_1")
    set(feature_sets 0 2 3)
  elseif(kernel MATCHES "^(decode|encode|scan|attend|rank_logits|sample)$")
    set(feature_sets 0)
  endif()
  string(REGEX MATCH "^product" product ${kernel})
  set(wrapper ${generated}/${kernel}.comp)
  file(CONFIGURE OUTPUT ${wrapper} CONTENT "#version 450
#extension GL_GOOGLE_include_directive : require
#include \"prelude/vulkan.glsl\"
#include \"portable/${kernel}.h\"
")
  foreach(features ${feature_sets})
    math(EXPR has_dot "${features} % 2")
    math(EXPR has_shuffle "${features} / 2 % 2")
    math(EXPR has_matrix "${features} / 8")
    set(module ${kernel}.${decoder}.${features})
    add_custom_command(
      OUTPUT ${generated}/spirv/${module}
      COMMAND ${GLSLANG} --quiet --target-env vulkan1.1 -g0 -DHAS_DOT=${has_dot}
              -DHAS_SHUFFLE=${has_shuffle} -DHAS_MATRIX=${has_matrix}
              -DIS_PRODUCT=$<BOOL:${product}> -I${kernels}
              -I${generated}/${decoder} --depfile ${generated}/spirv/${module}.d
              -o ${generated}/spirv/${module} ${wrapper}
      DEPENDS ${wrapper}
      DEPFILE ${generated}/spirv/${module}.d
      VERBATIM)
    list(APPEND modules ${module})
  endforeach()
  set(modules ${modules} PARENT_SCOPE)
endfunction()

if(with_vulkan)
  file(MAKE_DIRECTORY ${generated}/spirv)
  set(modules)
  foreach(kernel ${vector_kernels} ${scalar_kernels} join_parts confirm_matrices)
    add_shader(${kernel} "")
  endforeach()
  foreach(decoder ${decoders})
    foreach(kernel ${${decoder}_kernels})
      add_shader(${kernel} ${decoder})
    endforeach()
    if(product_q8 IN_LIST ${decoder}_kernels)
      add_shader(product_matrix ${decoder})
    endif()
  endforeach()
  embed_files(qg_spirv_modules ${generated}/spirv ${ZSTD} ${modules})
endif()

set(layers plain)
set(plain_feature 0)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  list(PREPEND layers avx512 avx2)
  set(avx2_feature QG_HAS_AVX2)
  set(avx2_options -mavx2 -mfma -mf16c)
  set(avx512_feature QG_HAS_AVX512_VNNI)
  set(avx512_options ${avx2_options} -mavx512f -mavx512bw -mavx512dq -mavx512vl -mavx512vnni)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  list(PREPEND layers neon)
  set(neon_feature QG_HAS_DOT)
  set(neon_options -march=armv8.2-a+dotprod)
endif()

# One translation unit, which defines the kernels named last.
function(add_cpu_unit name layer decoder content)
  set(source ${generated}/${decoder}/${name}.c)
  file(CONFIGURE OUTPUT ${source} CONTENT "${content}")
  set_source_files_properties(${source} PROPERTIES COMPILE_OPTIONS "${${layer}_options};-O2"
                                                   INCLUDE_DIRECTORIES ${generated}/${decoder})
  target_sources(quadriga_objects PRIVATE ${source})
  foreach(kernel ${ARGN})
    set(symbol qg_${kernel}_${decoder}_${layer})
    string(APPEND declarations "qg_cpu_kernel ${symbol};\n")
    string(APPEND rows "    {\"${kernel}\", \"${decoder}\", ${${layer}_feature}, ${symbol}},\n")
  endforeach()
  set(declarations "${declarations}" PARENT_SCOPE)
  set(rows "${rows}" PARENT_SCOPE)
endfunction()

macro(add_vector_unit layer decoder template)
  add_cpu_unit(${layer} ${layer} "${decoder}" "#define KERNEL_NAME(name) qg_##name##_${decoder}_${layer}
#define LAYER_NAME(name) qg_##name##_${layer}
#include <cpu/${layer}.h>
#include <cpu/${template}.h>
" ${ARGN})
endmacro()

set(declarations "")
set(rows "")
foreach(layer ${layers})
  add_vector_unit(${layer} "" plain_kernels ${vector_kernels} ${cpu_kernels})
  foreach(decoder ${decoders})
    add_vector_unit(${layer} ${decoder} product ${${decoder}_kernels})
  endforeach()
endforeach()
foreach(kernel ${scalar_kernels})
  add_cpu_unit(${kernel} plain "" "#define KERNEL_ENTRY qg_${kernel}__plain
#include <prelude/host.h>
#include <portable/${kernel}.h>
" ${kernel})
endforeach()
file(CONFIGURE OUTPUT ${generated}/qg_cpu_kernels.c CONTENT "#include \"catalog.h\"
${declarations}const qg_cpu_entry qg_cpu_kernels[] = {
${rows}    {},
};
")
target_sources(quadriga_objects PRIVATE ${generated}/qg_cpu_kernels.c)
