/* The case of `quadriga check` that runs a whole model. */
#ifndef TOOLS_LOGITS_CASE_H
#define TOOLS_LOGITS_CASE_H

#include "harness/cases.h"

/* Adds nothing, and says why, for a model that the engine cannot run. */
void add_logits_case(case_list *list, const qg_gguf *file);

#endif
