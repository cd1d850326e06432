#include <locale.h>
#include <stdio.h>
#include <string.h>

#include "commands.h"

static const char usage[] =
    "Usage: quadriga COMMAND [OPTIONS]\n"
    "\n"
    "  devices             List each device, and each missing backend with its reason.\n"
    "\n"
    "  bench [MODEL.gguf]  Time the fused operations on the model's tensors, or on built-in\n"
    "                      Llama-shaped ones, and check each result against float64.\n"
    "    --shape RxC,...     rows (outputs) x columns (inputs)\n"
    "    --type TYPE         q4_k (default), q5_k, q6_k, q4_0, q5_0, q5_1, q8_0, mxfp4, int4,\n"
    "                        f16, bf16 or f32\n"
    "    --batch N,...       tokens (default 1,4,16)\n"
    "    --op OP             matmul, norm (RMSNorm + matmul) or gated (RMSNorm + gate/up)\n"
    "    --precision P       q8 (default) or float\n"
    "    --transposed        float weights stored [columns][rows]\n"
    "    --in-place          float weights used where they lie\n"
    "    --direct            time separate calls instead of a recorded program\n"
    "  bench --op quantize   Time the symmetric quantizer against a copy, on 8192x8192 or "
    "--shape.\n"
    "  bench --op encode     Time the encoder of --type.\n"
    "  bench --op attention  Time decode attention, by default at --batch 8 and --context 8192.\n"
    "  bench --decode [MODEL.gguf]\n"
    "                      Time whole steps of the model, or of random weights in Llama-3-8B's\n"
    "                      shapes, by default at --batch 1,8 and --context 512.\n"
    "\n"
    "  generate MODEL.gguf -p TEXT\n"
    "                      Continue the text with a Llama, Qwen2 or Qwen3 model.\n"
    "    -p, --prompt TEXT   several are decoded as one batch\n"
    "    --ids N,...         a prompt as token ids; the output is ids too\n"
    "    -n, --tokens N      the most to generate (default 128)\n"
    "    --batch N           sequences, which take the prompts in turn\n"
    "    --context N         the most tokens in a sequence (default: the model's)\n"
    "    --temperature T     0 (default) is greedy; --top-k K, --top-p P and --seed N go with it\n"
    "    --repeat-penalty F  for the last 64 tokens\n"
    "    --precision P       q8 (default) or float\n"
    "    --logits FILE       save each prompt token's logits as raw F32; --force replaces FILE\n"
    "\n"
    "  quantize IN.gguf OUT.gguf\n"
    "                      Quantize an F32, F16 or BF16 model.\n"
    "    --type TYPE         q4_k_m (default), or one of q4_k, q5_k, q6_k, q4_0, q5_0, q5_1, q8_0, "
    "mxfp4\n"
    "    --force             replace OUT.gguf if it exists\n"
    "\n"
    "  check [MODEL.gguf]  Compare every device with float64 and with every other device, on the\n"
    "                      built-in cases or on the model's matrices and logits.\n"
    "    --case NAME         only this case, or those that match a pattern such as 'q6_k/*'\n"
    "    --seed N            for the random inputs (default 1)\n"
    "\n"
    "Options:\n"
    "  -d, --device NAME   auto (default), cpu, cuda:0, vulkan:0, opencl:0; cpu/avx2 forces a\n"
    "                      variant. check takes several, and by default every device.\n"
    "  -t, --threads N     of the CPU device\n"
    "      --json          one JSON document on standard output\n"
    "  -h, --help\n"
    "      --version\n"
    "\n"
    "Exit codes: 0 success, 1 a wrong result, 2 bad usage, 3 device unavailable, 4 bad file,\n"
    "5 any other failure.\n";

static const struct {
    const char *name;
    int (*run)(const options *o);
    const char *allowed; /* letters of options.c */
    size_t least_operands;
    size_t most_operands;
    size_t most_devices;
} commands[] = {
    {"devices", run_devices, "dj", 0, 0, 1},
    {"bench", run_bench, "dtjsSTboPKIDEC", 0, 1, 1},
    {"generate", run_generate, "dtjsbPfpinCHkurL", 1, 1, 1},
    {"quantize", run_quantize, "dtjTf", 2, 2, 1},
    {"check", run_check, "dtjsc", 0, 1, MOST_LISTED},
};

static int dispatch(const options *o)
{
    if (o->help)
        return fputs(usage, stdout) < 0 ? EXIT_FAILED : 0;
    if (o->version)
        return printf("quadriga %s\n", qg_version()) < 0 ? EXIT_FAILED : 0;
    if (o->operand_count == 0)
        return complain(EXIT_USAGE, "a command is required; see --help");

    for (size_t i = 0; i < COUNT(commands); i++) {
        if (strcmp(commands[i].name, o->operands[0]) != 0)
            continue;
        if (o->operand_count - 1 > commands[i].most_operands)
            return complain(EXIT_USAGE, "unexpected argument '%s'; see --help",
                            o->operands[commands[i].most_operands + 1]);
        if (o->operand_count - 1 < commands[i].least_operands)
            return complain(EXIT_USAGE, "%s is missing a file name; see --help", commands[i].name);
        if (o->device_count > commands[i].most_devices)
            return complain(EXIT_USAGE, "%s takes one --device", commands[i].name);
        int code = refuse_other_options(o, commands[i].allowed);
        return code ? code : commands[i].run(o);
    }
    return complain(EXIT_USAGE, "command '%s' is unknown; see --help", o->operands[0]);
}

int main(int argc, char **argv)
{
    options o;

    setlocale(LC_CTYPE, "C.UTF-8");
    setvbuf(stdout, nullptr, _IOLBF, 0);
    int code = parse_options(argc, argv, &o);
    if (code == 0)
        code = dispatch(&o);
    if (fflush(stdout) != 0 || ferror(stdout))
        return complain(EXIT_FAILED, "cannot write to standard output");
    return code;
}
