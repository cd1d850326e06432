/* Any vocabulary and text give a problem or ids that exist. Where the vocabulary has every byte,
 * the ids spell the text again. */
#include "engine/tokenizer.h"

#include <string.h>

#include "draft.h"
#include "fuzz.h"

#define MOST_FIELDS 256u
#define FIRST_COMPOSING 3u

enum { NORMAL_TOKEN = 1, CONTROL_TOKEN = 3 };

static const char *const splittings[] = {"gpt-2", "smollm", "llama-bpe", "qwen2"};

typedef struct field {
    uint8_t kind;
    const char *text;
    size_t bytes;
} field;

typedef struct fields {
    field items[MOST_FIELDS];
    size_t count;
} fields;

static void split_fields(const uint8_t *at, const uint8_t *end, fields *all)
{
    for (all->count = 0; at < end && all->count < MOST_FIELDS; at += at < end) {
        field *f = &all->items[all->count++];
        *f = (field){*at, (const char *)at + 1};
        for (at++; at < end && *at != FIELD_END; at++)
            f->bytes++;
    }
}

static size_t count_fields(const fields *all, uint8_t kind)
{
    size_t count = 0;

    for (size_t i = 0; i < all->count; i++)
        count += all->items[i].kind == kind;
    return count;
}

static void put_fields(FILE *out, const fields *all, uint8_t kind)
{
    for (const field *f = all->items; f < all->items + all->count; f++) {
        if (f->kind == kind)
            put_string(out, f->text, f->bytes);
    }
}

/* GPT-2 spells a printable byte as itself, and the others in order from U+0100. */
static void put_every_byte(FILE *out)
{
    for (unsigned byte = 0, next = 0x100; byte < 256; byte++) {
        bool is_printable = (byte > ' ' && byte < 0x7F) || (byte > 0xA0 && byte != 0xAD);
        unsigned code = is_printable ? byte : next++;
        uint8_t text[2] = {code < 0x80 ? code : 0xC0 | code >> 6, 0x80 | (code & 0x3F)};
        put_string(out, text, code < 0x80 ? 1 : 2);
    }
}

/* Returns how many tokens it has. */
static size_t put_vocabulary(FILE *out, const char *splitting, uint8_t flags, const fields *all)
{
    size_t specials = count_fields(all, SPECIAL_FIELD);
    size_t tokens = specials + count_fields(all, TOKEN_FIELD) + (flags & HAS_EVERY_BYTE ? 256 : 0);

    put_header(out, 0, 7);
    put_text_entry(out, "tokenizer.ggml.model", "gpt2");
    put_text_entry(out, "tokenizer.ggml.pre", splitting);
    put_key(out, "tokenizer.ggml.add_bos_token", QG_GGUF_BOOL);
    put_number(out, (flags & ADDS_FIRST_TOKEN) != 0, 1);
    put_key(out, "tokenizer.ggml.bos_token_id", QG_GGUF_U32);
    put_number(out, flags / 4, 4);
    put_array_key(out, "tokenizer.ggml.tokens", QG_GGUF_STRING, tokens);
    put_fields(out, all, SPECIAL_FIELD);
    put_fields(out, all, TOKEN_FIELD);
    if (flags & HAS_EVERY_BYTE)
        put_every_byte(out);
    put_array_key(out, "tokenizer.ggml.token_type", QG_GGUF_U8, tokens);
    for (size_t i = 0; i < tokens; i++)
        put_number(out, i < specials ? CONTROL_TOKEN : NORMAL_TOKEN, 1);
    put_array_key(out, "tokenizer.ggml.merges", QG_GGUF_STRING, count_fields(all, MERGE_FIELD));
    put_fields(out, all, MERGE_FIELD);
    return tokens;
}

static bool is_ascii(const field *f)
{
    for (size_t i = 0; i < f->bytes; i++) {
        if ((uint8_t)f->text[i] >= 0x80)
            return false;
    }
    return true;
}

static void check_text(const tokenizer *t, size_t token_count, const field *f, bool is_lossless)
{
    char *text = memcpy(allocate(f->bytes, 1), f->text, f->bytes); /* a sanitizer sees its end */
    token_list tokens;
    char *problem = tokenize(t, text, f->bytes, &tokens);
    size_t spelt = 0;

    REQUIRE(!problem || !is_ascii(f));
    for (size_t i = 0; i < tokens.count && !problem; i++) {
        size_t bytes = 0;
        const char *piece = token_bytes(t, tokens.ids[i], &bytes);
        REQUIRE((size_t)tokens.ids[i] < token_count);
        REQUIRE(!is_lossless ||
                (bytes <= f->bytes - spelt && memcmp(piece, text + spelt, bytes) == 0));
        spelt += bytes;
    }
    REQUIRE(problem || !is_lossless || spelt == f->bytes);
    free(problem);
    free(tokens.ids);
    free(text);
}

static void try_fields(const uint8_t *data, size_t bytes)
{
    size_t splitting = data[0] % COUNT(splittings);
    bool keeps_bytes = (data[1] & (HAS_EVERY_BYTE | ADDS_FIRST_TOKEN)) == HAS_EVERY_BYTE;
    fields all;
    char *contents = nullptr;
    size_t length = 0;
    FILE *out = open_memstream(&contents, &length);
    qg_gguf *file = nullptr;
    tokenizer *t = nullptr;

    REQUIRE(out);
    split_fields(data + 2, data + bytes, &all);
    size_t token_count = put_vocabulary(out, splittings[splitting], data[1], &all);
    fclose(out);
    REQUIRE(qg_gguf_parse(contents, length, &file) == QG_OK);
    free(open_tokenizer(file, &t));
    for (const field *f = all.items; t && f < all.items + all.count; f++) {
        if (f->kind == TEXT_FIELD)
            check_text(t, token_count, f,
                       keeps_bytes && (splitting < FIRST_COMPOSING || is_ascii(f)));
    }
    close_tokenizer(t);
    qg_gguf_close(file);
    free(contents);
}

/* Here the metadata may have any types. The text is under the key "text". */
static void try_file(const qg_gguf *file)
{
    const qg_gguf_value *text = qg_gguf_find_value(file, "text");
    tokenizer *t = nullptr;

    free(open_tokenizer(file, &t));
    if (t && text && text->kind == QG_GGUF_STRING)
        check_text(t, qg_gguf_find_value(file, "tokenizer.ggml.tokens")->count,
                   &(field){TEXT_FIELD, text->text, text->count}, false);
    close_tokenizer(t);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes)
{
    qg_gguf *file = nullptr;

    if (qg_gguf_parse(data, bytes, &file) == QG_OK)
        try_file(file);
    else if (bytes >= 2)
        try_fields(data, bytes);
    qg_gguf_close(file);
    return 0;
}
