/* A device with a few operands, and steps that use it. Each step frees what it makes, and compares
 * its results with the exact ones. Nothing here asserts, so any thread or process can run them. */
#ifndef FAULTS_SCENE_H
#define FAULTS_SCENE_H
#include "harness/support.h"

typedef struct scene {
    const char *name;
    qg_device *device;
    qg_queue *queue;
    qg_buffer *inputs;
    qg_buffer *outputs;
    qg_weights *ones;
    qg_rotation *rotation;
    bool is_wrong; /* a step succeeded with a wrong result */
} scene;

typedef qg_status step(scene *s);

/* The scene is to be closed either way. */
qg_status open_scene(const char *name, scene *s);
void close_scene(scene *s);
/* Spoils the outputs, so that an earlier result cannot pass for a new one. */
qg_status clear_outputs(scene *s);
/* After clearing the outputs; false for an error or a wrong result. */
bool step_is_right(scene *s, step *run);

/* Enqueues one projection. */
qg_status multiply(scene *s);
qg_status check_product(scene *s);

step transfer_step, wrap_step, upload_step, copy_step, project_step, quantize_step, attend_step,
    program_step;

#endif
