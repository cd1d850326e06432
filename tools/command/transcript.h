/* What `generate` reads from the command line and writes back: prompts and their continuations. */
#ifndef TOOLS_TRANSCRIPT_H
#define TOOLS_TRANSCRIPT_H

#include "engine/tokenizer.h"
#include "options.h"

typedef struct sequence {
    const token_list *prompt;
    token_list made;
    size_t shown;       /* of those */
    const char *ending; /* NULL while it goes on */
} sequence;

typedef struct transcript {
    const options *options;
    tokenizer *tokenizer; /* NULL with --ids, where the file has none that we know */
    token_list prompts[MOST_LISTED];
    sequence *sequences; /* sequence i continues prompt i % prompt_count */
    size_t count;
    size_t longest_prompt;
    size_t showing; /* the sequence that streams; the others wait their turn */
} transcript;

/* Returns an exit code. */
int open_transcript(const options *o, const qg_gguf *file, size_t vocabulary, transcript *t);
void close_transcript(transcript *t);

/* Prints whatever is new. The last call comes when every sequence has ended. */
void show_transcript(transcript *t);

#endif
