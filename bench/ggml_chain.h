/* The same chain of projections as tools/harness/chain.h, in ggml. */
#ifndef BENCH_GGML_CHAIN_H
#define BENCH_GGML_CHAIN_H
#include "harness/chain.h"
#include "peer.h"

/* Every copy of a trial's weights, in one kind of ggml buffer. */
typedef struct peer_weights {
    struct ggml_context *context;
    ggml_backend_buffer_t buffer;
    size_t copies;
    struct ggml_tensor *tensors[MOST_COPIES][2];
} peer_weights;

typedef struct peer_graph {
    ggml_backend_t backend;
    struct ggml_context *context;
    ggml_backend_buffer_t buffer;
    struct ggml_cgraph *graph;
    struct ggml_tensor *y;
} peer_graph;

/* False if the backend cannot multiply these weights in this form. */
bool peer_load(ggml_backend_t backend, bool is_repacked, const trial *t, size_t copies,
               peer_weights *w);
void peer_unload(peer_weights *w);

struct ggml_context *peer_new_context(void);

/* Takes the first link's result, gives the context's tensors memory, and counts the link's nodes.
 */
int peer_start_chain(peer_graph *g, struct ggml_tensor *y);

/* Later links write where the first does, so a backend that tracks hazards runs them in order. */
void peer_overlay_links(const peer_graph *g, int link_nodes);

void peer_build(ggml_backend_t backend, const peer_weights *w, const trial *t, bool may_fuse,
                peer_graph *g);
qg_status peer_run(void *graph);
void peer_free(peer_graph *g);

/* The relative difference of its result from ours. */
double peer_difference(const peer_graph *g, const void *ours);

#endif
