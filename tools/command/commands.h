/* Each command returns its exit code. */
#ifndef TOOLS_COMMANDS_H
#define TOOLS_COMMANDS_H
#include "options.h"

int run_devices(const options *o);
int run_bench(const options *o);
int run_quantizer_bench(const options *o);
int run_decode_bench(const options *o);
int run_attention_bench(const options *o);
int run_generate(const options *o);
int run_quantize(const options *o);
int run_check(const options *o);

#endif
