#include "threads.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "scene.h"

#define THREADS 4u
#define ROUNDS 2u

typedef struct worker {
    pthread_t thread;
    pthread_barrier_t *start;
    const char *device;
    size_t number;
    bool is_right;
} worker;

/* Another thread's failure must not replace this one's message. */
static bool keeps_its_message(const worker *w)
{
    char name[32];
    qg_device *device = nullptr;

    snprintf(name, sizeof name, "absent-%zu", w->number);
    qg_status status = qg_device_open(&(qg_device_params){name}, &device);
    pthread_barrier_wait(w->start);
    return status == QG_INVALID && strstr(qg_error(), name);
}

static bool use_device(const char *device)
{
    step *const steps[] = {transfer_step, upload_step, project_step,
                           quantize_step, attend_step, program_step};
    scene s;
    bool is_right = open_scene(device, &s) == QG_OK;

    for (size_t i = 0; i < COUNT(steps) && is_right; i++)
        is_right = step_is_right(&s, steps[i]);
    if (!is_right)
        fprintf(stderr, "%s: %s\n", device, s.is_wrong ? "a wrong result" : qg_error());
    close_scene(&s);
    return is_right;
}

static void *work(void *argument)
{
    worker *w = argument;
    qg_device_list *list = nullptr;

    w->is_right = keeps_its_message(w) && qg_device_list_create(&list) == QG_OK;
    qg_device_list_free(list);
    for (size_t round = 0; round < ROUNDS && w->is_right; round++)
        w->is_right = use_device(w->device);
    return nullptr;
}

bool threads_are_right(const char *device)
{
    worker workers[THREADS];
    pthread_barrier_t start;
    bool is_right = true;

    pthread_barrier_init(&start, nullptr, THREADS);
    for (size_t i = 0; i < THREADS; i++) {
        workers[i] = (worker){.start = &start, device, i};
        if (pthread_create(&workers[i].thread, nullptr, work, &workers[i]) != 0)
            abort();
    }
    for (size_t i = 0; i < THREADS; i++) {
        pthread_join(workers[i].thread, nullptr);
        is_right &= workers[i].is_right;
    }
    pthread_barrier_destroy(&start);
    return is_right;
}
