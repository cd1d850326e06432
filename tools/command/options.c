#include "options.h"

#include <ctype.h>
#include <errno.h>
#include <getopt.h>
#include <stdlib.h>
#include <string.h>

#define MOST_BATCH 65536u
#define MOST_THREADS 1024u
#define USUAL_TOKENS 128u

static const struct option known[] = {
    {"help", no_argument, nullptr, 'h'},
    {"version", no_argument, nullptr, 'V'},
    {"device", required_argument, nullptr, 'd'},
    {"threads", required_argument, nullptr, 't'},
    {"json", no_argument, nullptr, 'j'},
    {"seed", required_argument, nullptr, 's'},
    {"case", required_argument, nullptr, 'c'},
    {"shape", required_argument, nullptr, 'S'},
    {"type", required_argument, nullptr, 'T'},
    {"batch", required_argument, nullptr, 'b'},
    {"op", required_argument, nullptr, 'o'},
    {"precision", required_argument, nullptr, 'P'},
    {"transposed", no_argument, nullptr, 'K'},
    {"in-place", no_argument, nullptr, 'I'},
    {"direct", no_argument, nullptr, 'D'},
    {"force", no_argument, nullptr, 'f'},
    {"decode", no_argument, nullptr, 'E'},
    {"prompt", required_argument, nullptr, 'p'},
    {"ids", required_argument, nullptr, 'i'},
    {"tokens", required_argument, nullptr, 'n'},
    {"context", required_argument, nullptr, 'C'},
    {"temperature", required_argument, nullptr, 'H'},
    {"top-k", required_argument, nullptr, 'k'},
    {"top-p", required_argument, nullptr, 'u'},
    {"repeat-penalty", required_argument, nullptr, 'r'},
    {"logits", required_argument, nullptr, 'L'},
    {},
};

static const char *option_name(int letter)
{
    const struct option *option = known;

    while (option->name && option->val != letter)
        option++;
    return option->name;
}

/* Moves past the digits. */
static bool take_number(const char **text, size_t least, size_t most, size_t *value)
{
    char *end = nullptr;

    if (!isdigit((unsigned char)**text))
        return false;
    errno = 0;
    *value = strtoull(*text, &end, 10);
    *text = end;
    return errno == 0 && *value >= least && *value <= most;
}

static int parse_number(int letter, const char *text, size_t least, size_t most, size_t *value)
{
    const char *rest = text;

    if (take_number(&rest, least, most, value) && *rest == '\0')
        return 0;
    return complain(EXIT_USAGE, "--%s takes a number from %zu to %zu, not '%s'",
                    option_name(letter), least, most, text);
}

static int parse_real(int letter, const char *text, double least, double most, float *value)
{
    char *rest = nullptr;
    double number = strtod(text, &rest);

    *value = (float)number;
    if (rest != text && *rest == '\0' && number >= least && number <= most)
        return 0;
    return complain(EXIT_USAGE, "--%s takes a number from %g to %g, not '%s'", option_name(letter),
                    least, most, text);
}

static int add_prompt(const char *text, bool is_ids, options *o)
{
    if (o->prompt_count == MOST_LISTED || (o->prompt_count && o->has_ids != is_ids))
        return complain(EXIT_USAGE, "up to %u prompts may be given, all as text or all as ids",
                        MOST_LISTED);
    o->has_ids = is_ids;
    o->prompts[o->prompt_count++] = text;
    return 0;
}

static int parse_batches(const char *text, options *o)
{
    const char *rest = text;

    while (o->batch_count < MOST_LISTED &&
           take_number(&rest, 1, MOST_BATCH, &o->batches[o->batch_count])) {
        o->batch_count++;
        if (*rest == '\0')
            return 0;
        if (*rest++ != ',')
            break;
    }
    return complain(EXIT_USAGE,
                    "--batch takes up to %u numbers from 1 to %u, such as 1,7; not '%s'",
                    MOST_LISTED, MOST_BATCH, text);
}

static int parse_shapes(const char *text, options *o)
{
    const char *rest = text;

    while (o->shape_count < MOST_LISTED) {
        size_t *shape = o->shapes[o->shape_count++];
        if (!take_number(&rest, 1, QG_MAX_ROWS, &shape[0]) || tolower((unsigned char)*rest) != 'x')
            break;
        rest++;
        if (!take_number(&rest, 1, QG_MAX_COLS, &shape[1]))
            break;
        if (*rest == '\0')
            return 0;
        if (*rest++ != ',')
            break;
    }
    return complain(EXIT_USAGE,
                    "--shape takes ROWSxCOLS, such as 1000x2304, up to %zux%zu; not '%s'",
                    QG_MAX_ROWS, QG_MAX_COLS, text);
}

static int take_option(int letter, const char *value, options *o)
{
    switch (letter) {
    case 'd':
        if (o->device_count == MOST_LISTED)
            return complain(EXIT_USAGE, "--device may be given %u times at most", MOST_LISTED);
        o->devices[o->device_count++] = value;
        return 0;
    case 't':
        return parse_number(letter, value, 1, MOST_THREADS, &o->threads);
    case 's':
        o->has_seed = true;
        return parse_number(letter, value, 0, INT64_MAX, &o->seed);
    case 'S':
        return parse_shapes(value, o);
    case 'b':
        return parse_batches(value, o);
    case 'p':
    case 'i':
        return add_prompt(value, letter == 'i', o);
    case 'n':
        return parse_number(letter, value, 0, QG_MAX_CAPACITY, &o->tokens);
    case 'C':
        return parse_number(letter, value, 1, QG_MAX_CAPACITY, &o->context);
    case 'k':
        return parse_number(letter, value, 0, QG_MAX_VOCABULARY, &o->sampling.top_k);
    case 'H':
        return parse_real(letter, value, 0, 1000, &o->sampling.temperature);
    case 'u':
        return parse_real(letter, value, 1e-6, 1, &o->sampling.top_p);
    case 'r':
        return parse_real(letter, value, 1e-3, 1000, &o->sampling.penalty);
    case 'P':
        o->projection.precision =
            strcmp(value, "float") == 0 ? QG_PRECISION_FLOAT : QG_PRECISION_Q8;
        if (!o->projection.precision && strcmp(value, "q8") != 0)
            return complain(EXIT_USAGE, "--precision takes q8 or float, not '%s'", value);
        return 0;
    default:
        break;
    }

    const struct {
        int letter;
        bool *flag;
        const char **text;
    } plain[] = {
        {'h', &o->help},
        {'V', &o->version},
        {'j', &o->json},
        {'D', &o->direct},
        {'f', &o->force},
        {'E', &o->decode},
        {'L', .text = &o->logits},
        {'K', &o->projection.options.transposed},
        {'I', &o->projection.options.in_place},
        {'c', .text = &o->case_name},
        {'T', .text = &o->type},
        {'o', .text = &o->operation},
    };
    for (size_t i = 0; i < COUNT(plain); i++) {
        if (plain[i].letter == letter && plain[i].flag)
            *plain[i].flag = true;
        else if (plain[i].letter == letter)
            *plain[i].text = value;
    }
    return 0;
}

int parse_options(int argc, char **argv, options *o)
{
    *o = (options){.seed = 1, .tokens = USUAL_TOKENS};
    for (int letter; (letter = getopt_long(argc, argv, ":hd:t:p:n:", known, nullptr)) != -1;) {
        if (letter == '?' || letter == ':')
            return complain(EXIT_USAGE, "option '%s' %s; see --help", argv[optind - 1],
                            letter == '?' ? "is unknown" : "needs a value");
        int code = take_option(letter, optarg, o);
        if (code != 0)
            return code;
        if (!strchr(o->given, letter))
            o->given[strlen(o->given)] = (char)letter;
    }
    for (; optind < argc; optind++) {
        if (o->operand_count == COUNT(o->operands))
            return complain(EXIT_USAGE, "unexpected argument '%s'; see --help", argv[optind]);
        o->operands[o->operand_count++] = argv[optind];
    }
    return 0;
}

int refuse_other_options(const options *o, const char *allowed)
{
    char letter = o->given[strspn(o->given, allowed)];
    return letter
               ? complain(EXIT_USAGE, "--%s does not apply here; see --help", option_name(letter))
               : 0;
}

int open_device(const options *o, const char *name, qg_device **device)
{
    return complain_of(
        qg_device_open(&(qg_device_params){.name = name, .threads = (uint32_t)o->threads}, device));
}

int open_model(const char *path, qg_gguf **model)
{
    *model = nullptr;
    return path && qg_gguf_open(path, model) != QG_OK ? complain(EXIT_BAD_FILE, "%s", qg_error())
                                                      : 0;
}

void report_skipped(const qg_gguf_tensor *tensor)
{
    complain(0, "skipped %s: %zux%zu weights of type %s (id %d) are not supported", tensor->name,
             tensor->rows, tensor->dims[0], qg_type_name(tensor->type), tensor->type);
}
