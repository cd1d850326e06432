/* The command line. */
#ifndef TOOLS_OPTIONS_H
#define TOOLS_OPTIONS_H
#include "harness/cases.h"
#include "output.h"

#define MOST_LISTED 32u

typedef struct options {
    const char *operands[3]; /* the command's name first */
    size_t operand_count;
    const char *devices[MOST_LISTED];
    size_t device_count;
    size_t threads;
    size_t seed;
    bool has_seed;
    bool json;
    bool help;
    bool version;

    /* Which cases. */
    const char *case_name;
    const char *type;
    const char *operation;
    size_t shapes[MOST_LISTED][2];
    size_t shape_count;
    size_t batches[MOST_LISTED];
    size_t batch_count;
    projection_settings projection; /* its precision and options */
    bool direct;
    bool decode;
    bool force;

    /* Of generation. */
    const char *prompts[MOST_LISTED];
    size_t prompt_count;
    bool has_ids;
    size_t tokens;
    size_t context;
    qg_sample_params sampling;
    const char *logits;

    char given[64]; /* a letter for each option that was */
} options;

/* These return an exit code. */
int parse_options(int argc, char **argv, options *o);
int refuse_other_options(const options *o, const char *allowed);
int open_device(const options *o, const char *name, qg_device **device);
int open_model(const char *path, qg_gguf **model);

/* What `bench` times: a model's distinct projections, the shapes asked for, or the decode suite. */
int list_bench_cases(const options *o, const qg_gguf *model, const qg_device *device,
                     case_list *list);

void report_skipped(const qg_gguf_tensor *tensor);

#endif
