#include "vocabulary.h"

#include <stdlib.h>
#include <string.h>
#include <utf8proc.h>

#define MOST_MERGES ((size_t)1 << 22)
#define MOST_SPECIAL_BYTES 1024u

enum { CONTROL_TOKEN = 3, USER_DEFINED_TOKEN = 4 };

/* The file spells a printable byte as itself, and the others in order from U+0100. Returns the
 * bytes written, or SIZE_MAX for text that spells none. */
static size_t unspell(const char *text, size_t length, char *bytes)
{
    size_t count = 0;

    while (length > 0) {
        utf8proc_int32_t code = 0;
        utf8proc_ssize_t used =
            utf8proc_iterate((const utf8proc_uint8_t *)text, (utf8proc_ssize_t)length, &code);
        if (used <= 0 || code > 0x143)
            return SIZE_MAX;
        bytes[count++] = (char)(code < 0x100    ? code
                                : code <= 0x120 ? code - 0x100
                                : code < 0x143  ? code - 0x121 + 0x7F
                                                : 0xAD);
        text += used;
        length -= (size_t)used;
    }
    return count;
}

static int compare_tokens(const void *first, const void *second)
{
    const token *a = first;
    const token *b = second;
    int order = a->is_special != b->is_special ? b->is_special - a->is_special
                                               : memcmp(a->text, b->text, MIN(a->bytes, b->bytes));
    return order ? order : (a->bytes > b->bytes) - (a->bytes < b->bytes);
}

int32_t find_token(const vocabulary *v, const char *text, size_t bytes)
{
    const token *found =
        bsearch(&(token){(char *)text, bytes}, v->sorted, v->count, sizeof *found, compare_tokens);
    return found ? found->id : NO_TOKEN;
}

/* The last token that sorts no later than the text either starts it, or bounds how much of it can.
 */
const token *special_token_at(const vocabulary *v, const char *text, size_t bytes)
{
    token wanted = {(char *)text, bytes, .is_special = true};

    while (wanted.bytes > 0) {
        size_t low = 0;
        for (size_t high = v->special_count; low < high;) {
            size_t middle = (low + high) / 2;
            if (compare_tokens(&v->sorted[middle], &wanted) <= 0)
                low = middle + 1;
            else
                high = middle;
        }
        if (low == 0)
            return nullptr;
        const token *last = &v->sorted[low - 1];
        size_t shared = 0;
        while (shared < MIN(last->bytes, wanted.bytes) && last->text[shared] == text[shared])
            shared++;
        if (shared == last->bytes)
            return last;
        wanted.bytes = shared;
    }
    return nullptr;
}

static const qg_gguf_value *find_strings(const qg_gguf *file, const char *key, size_t most)
{
    const qg_gguf_value *value = qg_gguf_find_value(file, key);
    return value && value->kind == QG_GGUF_ARRAY && value->element_kind == QG_GGUF_STRING &&
                   value->count <= most
               ? value
               : nullptr;
}

static void read_tokens(const qg_gguf_value *names, const qg_gguf_value *kinds, vocabulary *v)
{
    qg_gguf_value name = {};
    qg_gguf_value kind = {};

    v->tokens = allocate(names->count, sizeof *v->tokens);
    for (token *t = v->tokens; qg_gguf_next(names, &name); t++) {
        bool is_added = kinds && qg_gguf_next(kinds, &kind) &&
                        (kind.number == CONTROL_TOKEN || kind.number == USER_DEFINED_TOKEN);
        *t = (token){allocate(name.count, 1), .id = (int32_t)v->count++,
                     .is_special = is_added && name.count > 0 && name.count <= MOST_SPECIAL_BYTES};
        t->bytes = is_added ? SIZE_MAX : unspell(name.text, name.count, t->text);
        if (t->bytes == SIZE_MAX)
            memcpy(t->text, name.text, t->bytes = name.count);
        v->special_count += t->is_special;
    }
    v->sorted =
        memcpy(allocate(v->count, sizeof *v->sorted), v->tokens, v->count * sizeof *v->sorted);
    qsort(v->sorted, v->count, sizeof *v->sorted, compare_tokens);
}

/* A merge is two tokens with a space between them. */
static bool read_merge(const qg_gguf_value *text, vocabulary *v)
{
    const char *space = memchr(text->text, ' ', text->count);
    size_t first = space ? (size_t)(space - text->text) : 0;
    char *bytes = allocate(text->count, 1);
    size_t left = space ? unspell(text->text, first, bytes) : SIZE_MAX;
    size_t right =
        left != SIZE_MAX ? unspell(space + 1, text->count - first - 1, bytes + left) : SIZE_MAX;

    if (right != SIZE_MAX) {
        merge_rule rule = {find_token(v, bytes, left), find_token(v, bytes + left, right),
                           (int32_t)v->rule_count, find_token(v, bytes, left + right)};
        if (rule.left != NO_TOKEN && rule.right != NO_TOKEN && rule.merged != NO_TOKEN)
            v->rules[v->rule_count++] = rule;
    }
    free(bytes);
    return right != SIZE_MAX;
}

char *read_vocabulary(const qg_gguf *file, vocabulary *v)
{
    const qg_gguf_value *names = find_strings(file, "tokenizer.ggml.tokens", QG_MAX_VOCABULARY);
    const qg_gguf_value *merges = find_strings(file, "tokenizer.ggml.merges", MOST_MERGES);
    const qg_gguf_value *kinds = qg_gguf_find_value(file, "tokenizer.ggml.token_type");
    qg_gguf_value merge = {};

    *v = (vocabulary){};
    if (!names || !merges)
        return format_text("it needs lists of up to %zu tokens and %zu merges", QG_MAX_VOCABULARY,
                           MOST_MERGES);
    read_tokens(names, kinds && kinds->kind == QG_GGUF_ARRAY ? kinds : nullptr, v);
    v->rules = allocate(merges->count, sizeof *v->rules);
    for (size_t i = 0; qg_gguf_next(merges, &merge); i++) {
        if (!read_merge(&merge, v))
            return format_text("its merge %zu is not two tokens of bytes", i);
    }
    sort_merge_rules(v->rules, v->rule_count);
    return nullptr;
}

void free_vocabulary(vocabulary *v)
{
    for (size_t i = 0; i < v->count; i++)
        free(v->tokens[i].text);
    free(v->tokens);
    free(v->sorted);
    free(v->rules);
}
