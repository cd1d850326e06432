#include "transcript.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define SEPARATORS ", \t\r\n[]"
#define MOST_HELD_TOKENS 4u

static int parse_ids(const char *text, token_list *tokens)
{
    tokens->ids = allocate(strlen(text), sizeof *tokens->ids);
    for (char *end = nullptr; *(text += strspn(text, SEPARATORS)); text = end) {
        unsigned long id = strtoul(text, &end, 10);
        if (!isdigit((unsigned char)*text) || id > INT32_MAX)
            return complain(EXIT_USAGE, "--ids takes numbers such as 1,15043,29892; not '%.20s'",
                            text);
        tokens->ids[tokens->count++] = (int32_t)id;
    }
    return 0;
}

static int read_prompt(transcript *t, size_t index, size_t vocabulary)
{
    const char *text = t->options->prompts[index];
    token_list *tokens = &t->prompts[index];
    char *problem =
        t->options->has_ids ? nullptr : tokenize(t->tokenizer, text, strlen(text), tokens);
    int code = problem ? complain(EXIT_USAGE, "the prompt cannot be read: %s", problem)
               : t->options->has_ids ? parse_ids(text, tokens)
                                     : 0;

    free(problem);
    for (size_t i = 0; i < tokens->count && code == 0; i++) {
        if ((size_t)tokens->ids[i] >= vocabulary)
            code = complain(EXIT_USAGE, "the prompt has id %d, and the model has %zu",
                            tokens->ids[i], vocabulary);
    }
    t->longest_prompt = MAX(t->longest_prompt, tokens->count);
    return code == 0 && tokens->count == 0 ? complain(EXIT_USAGE, "the prompt is empty") : code;
}

int open_transcript(const options *o, const qg_gguf *file, size_t vocabulary, transcript *t)
{
    *t = (transcript){o, .count = o->batch_count ? o->batches[0] : o->prompt_count};
    char *problem = open_tokenizer(file, &t->tokenizer);
    int code =
        problem && !o->has_ids
            ? complain(EXIT_BAD_FILE,
                       "the model's tokenizer is not supported: %s; --ids takes token ids instead",
                       problem)
            : 0;

    free(problem);
    t->sequences = allocate(t->count, sizeof *t->sequences);
    for (size_t i = 0; i < o->prompt_count && code == 0; i++)
        code = read_prompt(t, i, vocabulary);
    for (size_t i = 0; i < t->count && o->prompt_count; i++)
        t->sequences[i].prompt = &t->prompts[i % o->prompt_count];
    return code;
}

void close_transcript(transcript *t)
{
    for (size_t i = 0; i < t->count; i++)
        free(t->sequences[i].made.ids);
    for (size_t i = 0; i < COUNT(t->prompts); i++)
        free(t->prompts[i].ids);
    free(t->sequences);
    close_tokenizer(t->tokenizer);
}

/* Of the tokens from `first`. The caller frees it. */
static char *join_tokens(const transcript *t, const token_list *tokens, size_t first, size_t *bytes)
{
    size_t length = 0;

    *bytes = 0;
    for (size_t i = first; i < tokens->count; i++) {
        token_bytes(t->tokenizer, tokens->ids[i], &length);
        *bytes += length;
    }
    char *text = allocate(*bytes + 1, 1);
    for (size_t i = first, at = 0; i < tokens->count; i++, at += length) {
        const char *piece = token_bytes(t->tokenizer, tokens->ids[i], &length);
        memcpy(text + at, piece, length);
    }
    return text;
}

static bool ends_inside_character(const char *text, size_t bytes)
{
    for (size_t back = 1; back <= MIN(bytes, 3); back++) {
        uint8_t byte = (uint8_t)text[bytes - back];
        if ((byte & 0xC0) != 0x80)
            return (size_t)__builtin_clz(~((unsigned)byte << 24)) > back;
    }
    return false;
}

static void stream(const transcript *t, sequence *s)
{
    size_t bytes = 0;

    for (; t->options->has_ids && s->shown < s->made.count; s->shown++)
        printf(s->shown ? ",%d" : "%d", s->made.ids[s->shown]);
    char *text = join_tokens(t, &s->made, s->shown, &bytes);
    if (s->ending || !ends_inside_character(text, bytes) ||
        s->made.count - s->shown >= MOST_HELD_TOKENS) {
        char *safe = printable_lines(text, bytes);
        fputs(safe, stdout);
        free(safe);
        s->shown = s->made.count;
    }
    free(text);
}

static json_t *json_ids(const token_list *tokens)
{
    json_t *ids = json_array();

    for (size_t i = 0; i < tokens->count; i++)
        json_array_append_new(ids, json_integer(tokens->ids[i]));
    return ids;
}

static void print_document(const transcript *t)
{
    json_t *sequences = json_array();

    for (const sequence *s = t->sequences; s < t->sequences + t->count; s++) {
        size_t bytes = 0;
        char *text = t->tokenizer ? join_tokens(t, &s->made, 0, &bytes) : nullptr;
        json_array_append_new(sequences, json_pack("{so so so? ss}", "prompt_ids",
                                                   json_ids(s->prompt), "ids", json_ids(&s->made),
                                                   "text", text ? json_bytes(text, bytes) : nullptr,
                                                   "ending", s->ending));
        free(text);
    }
    print_json(json_pack("{so}", "sequences", sequences));
}

void show_transcript(transcript *t)
{
    while (t->showing < t->count) {
        sequence *s = &t->sequences[t->showing];
        if (!t->options->json)
            stream(t, s);
        if (!s->ending)
            break;
        if (++t->showing == t->count && t->options->json)
            print_document(t);
        if (!t->options->json)
            fputs(t->showing < t->count && !t->options->has_ids ? "\n---\n" : "\n", stdout);
    }
    fflush(stdout);
}
