/* From text to words, and from those to ids. */
#include "tokenizer.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>
#include <stdlib.h>
#include <string.h>
#include <utf8proc.h>

#include "metadata.h"
#include "vocabulary.h"

#define GPT2_WORDS                                                                                 \
    "'s|'t|'re|'ve|'m|'ll|'d| ?\\p{L}+| ?\\p{N}+| ?[^\\s\\p{L}\\p{N}]+|\\s+(?!\\S)|\\s+"
#define LLAMA3_WORDS(digits)                                                                       \
    "(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\\r\\n\\p{L}\\p{N}]?\\p{L}+|" digits                           \
    "| ?[^\\s\\p{L}\\p{N}]+[\\r\\n]*|\\s*[\\r\\n]+|\\s+(?!\\S)|\\s+"
#define MOST_PATTERNS 2u

/* By tokenizer.ggml.pre. Each pattern splits what the one before it left. */
typedef struct splitting {
    const char *name;
    const char *patterns[MOST_PATTERNS];
    bool is_llama3; /* a word that is a token is not merged, and text starts with a token by default
                     */
    bool composes;  /* text is brought to NFC */
} splitting;

static const splitting splittings[] = {
    {"gpt-2", {GPT2_WORDS}},
    {"smollm", {"\\p{N}|\\P{N}+", GPT2_WORDS}},
    {"llama-bpe", {LLAMA3_WORDS("\\p{N}{1,3}")}, true},
    {"llama3", {LLAMA3_WORDS("\\p{N}{1,3}")}, true},
    {"qwen2", {LLAMA3_WORDS("\\p{N}")}, .composes = true},
    {"deepseek-r1-qwen", {LLAMA3_WORDS("\\p{N}")}, .composes = true},
};

struct tokenizer {
    vocabulary vocabulary;
    const splitting *splitting;
    pcre2_code *patterns[MOST_PATTERNS];
    pcre2_match_data *match;
    int32_t byte_ids[256];
    int32_t first_id; /* or NO_TOKEN */
};

static char *find_splitting(const qg_gguf *file, tokenizer *t)
{
    char *kind = file_text(file, "tokenizer.ggml.model", "none");
    char *name = file_text(file, "tokenizer.ggml.pre", "gpt-2");
    char *problem = nullptr;

    for (size_t i = 0; i < COUNT(splittings); i++)
        t->splitting = strcmp(splittings[i].name, name) == 0 ? &splittings[i] : t->splitting;
    if (strcmp(kind, "gpt2") != 0)
        problem = format_text("it is '%s', and not byte-level BPE", kind);
    else if (!t->splitting)
        problem = format_text("its way of splitting words, '%s', is unknown", name);
    for (size_t i = 0; !problem && i < MOST_PATTERNS && t->splitting->patterns[i]; i++) {
        t->patterns[i] = pcre2_compile((PCRE2_SPTR)t->splitting->patterns[i], PCRE2_ZERO_TERMINATED,
                                       PCRE2_UTF | PCRE2_UCP | PCRE2_ANCHORED, &(int){},
                                       &(PCRE2_SIZE){}, nullptr);
        if (!t->patterns[i] || !t->match)
            problem = format_text("PCRE2 cannot compile its pattern");
    }
    free(kind);
    free(name);
    return problem;
}

char *open_tokenizer(const qg_gguf *file, tokenizer **opened)
{
    tokenizer *t = allocate(1, sizeof *t);

    t->match = pcre2_match_data_create(1, nullptr);
    char *problem = find_splitting(file, t);
    problem = problem ? problem : read_vocabulary(file, &t->vocabulary);
    *opened = problem ? nullptr : t;
    if (problem) {
        close_tokenizer(t);
        return problem;
    }
    for (size_t byte = 0; byte < COUNT(t->byte_ids); byte++)
        t->byte_ids[byte] = find_token(&t->vocabulary, &(char){(char)byte}, 1);
    double first = file_number(file, "tokenizer.ggml.bos_token_id", NO_TOKEN);
    bool has_first =
        file_number(file, "tokenizer.ggml.add_bos_token", t->splitting->is_llama3) != 0;
    t->first_id =
        has_first && first >= 0 && first < (double)t->vocabulary.count ? (int32_t)first : NO_TOKEN;
    return nullptr;
}

void close_tokenizer(tokenizer *t)
{
    if (!t)
        return;
    for (size_t i = 0; i < MOST_PATTERNS; i++)
        pcre2_code_free(t->patterns[i]);
    pcre2_match_data_free(t->match);
    free_vocabulary(&t->vocabulary);
    free(t);
}

/* A byte that the vocabulary lacks is left out, as it was in training. */
static void add_word(const tokenizer *t, const char *text, size_t bytes, token_list *tokens)
{
    int32_t *ids = tokens->ids + tokens->count;
    size_t count = 0;
    int32_t whole = t->splitting->is_llama3 ? find_token(&t->vocabulary, text, bytes) : NO_TOKEN;

    if (whole != NO_TOKEN) {
        tokens->ids[tokens->count++] = whole;
        return;
    }
    for (size_t i = 0; i < bytes; i++) {
        ids[count] = t->byte_ids[(uint8_t)text[i]];
        count += ids[count] != NO_TOKEN;
    }
    tokens->count += merge_word(t->vocabulary.rules, t->vocabulary.rule_count, ids, count);
}

/* Every character starts a match, so PCRE2 fails only at a limit of its own.
 * NOLINTNEXTLINE(misc-no-recursion): once for each pattern */
static bool add_words(const tokenizer *t, size_t level, const char *text, size_t bytes,
                      token_list *tokens)
{
    if (level == MOST_PATTERNS || !t->patterns[level]) {
        add_word(t, text, bytes, tokens);
        return true;
    }
    for (size_t start = 0, end = 0; start < bytes; start = end) {
        if (pcre2_match(t->patterns[level], (PCRE2_SPTR)text, bytes, start, PCRE2_NO_UTF_CHECK,
                        t->match, nullptr) < 0)
            return false;
        end = pcre2_get_ovector_pointer(t->match)[1];
        if (!add_words(t, level + 1, text + start, end - start, tokens))
            return false;
    }
    return true;
}

static bool add_plain_text(const tokenizer *t, const char *text, size_t bytes, token_list *tokens)
{
    utf8proc_uint8_t *clean = nullptr;
    utf8proc_ssize_t length =
        utf8proc_map((const utf8proc_uint8_t *)text, (utf8proc_ssize_t)bytes, &clean,
                     t->splitting->composes ? UTF8PROC_STABLE | UTF8PROC_COMPOSE : 0);
    bool is_done = length >= 0 && add_words(t, 0, (const char *)clean, (size_t)length, tokens);

    free(clean);
    return is_done;
}

char *tokenize(const tokenizer *t, const char *text, size_t bytes, token_list *tokens)
{
    size_t start = 0;

    *tokens = (token_list){};
    if (bytes > MOST_TEXT_BYTES)
        return format_text("it has %zu bytes, and the limit is %zu", bytes, MOST_TEXT_BYTES);
    tokens->ids = allocate(3 * bytes + 1, sizeof *tokens->ids); /* NFC at most triples a text */
    if (t->first_id != NO_TOKEN)
        tokens->ids[tokens->count++] = t->first_id;
    for (size_t at = 0; at <= bytes;) {
        const token *special = special_token_at(&t->vocabulary, text + at, bytes - at);
        if (!special && at < bytes) {
            at++;
            continue;
        }
        if (!add_plain_text(t, text + start, at - start, tokens))
            return format_text("it is not valid UTF-8, or has a run of millions of spaces");
        if (!special)
            break;
        tokens->ids[tokens->count++] = special->id;
        start = at += special->bytes;
    }
    return nullptr;
}

const char *token_bytes(const tokenizer *t, int32_t id, size_t *bytes)
{
    bool exists = (size_t)id < t->vocabulary.count;

    *bytes = exists ? t->vocabulary.tokens[id].bytes : 0;
    return exists ? t->vocabulary.tokens[id].text : "";
}
