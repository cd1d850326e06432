/* fuzz-seeds FOLDER writes each fuzzer's first inputs to FOLDER/gguf, tokenizer and operations. */
#include <sys/stat.h>

#include "draft.h"
#include "fuzz.h"

#define OPERATION_SEEDS 1024u

static FILE *create_seed(const char *folder, const char *fuzzer, size_t number)
{
    char *parent = format_text("%s/%s", folder, fuzzer);
    char *path = format_text("%s/seed-%zu", parent, number);

    mkdir(folder, 0777);
    mkdir(parent, 0777);
    FILE *out = fopen(path, "wb");
    if (!out) {
        perror(path);
        exit(EXIT_FAILED);
    }
    free(parent);
    free(path);
    return out;
}

static void put_model(FILE *out, qg_type type)
{
    size_t cols = qg_type_block(type);

    put_header(out, 2, 3);
    put_key(out, "general.alignment", QG_GGUF_U32);
    put_number(out, 8, 4);
    put_array_key(out, "nested", QG_GGUF_ARRAY, 1);
    put_number(out, QG_GGUF_I16, 4);
    put_number(out, 2, 8);
    put_number(out, UINT32_MAX, 4);
    put_text_entry(out, "name", "seed");
    for (uint32_t rank = 1; rank <= 2; rank++) {
        put_string(out, "ab", rank);
        put_number(out, rank, 4);
        put_number(out, cols, 8);
        put_number(out, 1, rank == 2 ? 8 : 0);
        put_number(out, type, 4);
        put_number(out, 0, 8);
    }
    for (size_t i = 0; i < 8 + qg_row_bytes(type, cols); i++)
        put_number(out, 0, 1);
}

static void put_vocabulary(FILE *out)
{
    put_header(out, 0, 7);
    put_text_entry(out, "tokenizer.ggml.model", "gpt2");
    put_text_entry(out, "tokenizer.ggml.pre", "llama3");
    put_key(out, "tokenizer.ggml.bos_token_id", QG_GGUF_F32);
    put_number(out, 0, 4);
    put_array_key(out, "tokenizer.ggml.tokens", QG_GGUF_STRING, 3);
    put_string(out, "<s>", 3);
    put_string(out, "a", 1);
    put_string(out, "aa", 2);
    put_array_key(out, "tokenizer.ggml.token_type", QG_GGUF_I32, 1);
    put_number(out, 3, 4);
    put_array_key(out, "tokenizer.ggml.merges", QG_GGUF_STRING, 1);
    put_string(out, "a a", 3);
    put_text_entry(out, "text", "aaa<s> aa");
}

static void put_fields(FILE *out, size_t splitting)
{
    static const char *const fields[] = {
        "s<s>",
        "s<s>>",
        "tab",
        "tabab",
        "taa",
        "tĠab",
        "ma b",
        "mab ab",
        "ma a",
        "mĠ ab",
        "xababab aaab<s>><s> it's 12345\r\n\n  end ",
        "xe\xCC\x81 日本語 \xF0\x9D\x85\xA0",
    };

    put_number(out, splitting, 1);
    put_number(out, HAS_EVERY_BYTE, 1);
    for (size_t i = 0; i < COUNT(fields); i++)
        fprintf(out, "%s%c", fields[i], FIELD_END);
}

int main(int argc, char **argv)
{
    static const qg_type types[] = {QG_F32, QG_BF16, QG_Q4_0, QG_Q6_K};
    random_source random = {1};
    FILE *out = nullptr;

    if (argc != 2) {
        fputs("usage: fuzz-seeds FOLDER\n", stderr);
        return EXIT_USAGE;
    }
    for (size_t i = 0; i < COUNT(types); i++) {
        put_model(out = create_seed(argv[1], "gguf", i), types[i]);
        fclose(out);
        put_fields(out = create_seed(argv[1], "tokenizer", i), i);
        fclose(out);
    }
    put_vocabulary(out = create_seed(argv[1], "tokenizer", COUNT(types)));
    fclose(out);
    for (size_t i = 0; i < OPERATION_SEEDS; i++) { /* most bytes are valid choices */
        out = create_seed(argv[1], "operations", i);
        for (size_t word = 0; word < 16; word++)
            put_number(out, random_bits(&random), 8);
        fclose(out);
    }
    return 0;
}
