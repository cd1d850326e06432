#include "chain.h"

#include <stdlib.h>
#include <string.h>

#define GPU_CHAIN_BYTES 1000000000u
#define CPU_CHAIN_BYTES 300000000u
#define FLOOR_PIECE_BYTES ((size_t)1 << 30)
#define MOST_CONTENDERS 4u
#define WARM_UP_RUNS 2u
#define WARM_UP_SECONDS 0.1 /* an idle GPU lowers its clocks */
#define FEWEST_RUNS 5u
#define MOST_RUNS 9u
#define SWITCH_MATTERS_SECONDS 0.02
#define PATIENCE_SECONDS 0.3

qg_status chain_open(const trial *t, qg_device *device, chain *c)
{
    const qg_device_info *info = qg_device_describe(device);
    size_t total = strcmp(info->backend, "cpu") == 0 ? CPU_CHAIN_BYTES : GPU_CHAIN_BYTES;

    *c = (chain){.device = device};
    for (size_t i = 0; i < t->matrix_count; i++)
        c->bytes += matrix_bytes(&t->matrices[i]);
    c->copies =
        info->emulated
            ? 1
            : MIN(DIVIDE_UP(MIN(total, info->memory_bytes / 4), MAX(c->bytes, 1)), MOST_COPIES);

    double start = seconds_now();
    for (size_t copy = 0; copy < c->copies; copy++) {
        for (size_t i = 0; i < t->matrix_count; i++)
            TRY(matrix_upload(&t->matrices[i], device, &c->matrices[copy][i]));
    }
    c->upload_seconds = (seconds_now() - start) / (double)c->copies;
    return QG_OK;
}

void chain_close(chain *c)
{
    for (size_t copy = 0; copy < c->copies; copy++) {
        for (size_t i = 0; i < TRIAL_MATRICES; i++)
            matrix_unload(&c->matrices[copy][i]);
    }
}

qg_status chain_place(const chain *c, const trial *t, placement *placed)
{
    trial without_weights = *t;

    without_weights.matrix_count = 0;
    return trial_place(&without_weights, c->device, placed);
}

qg_status chain_enqueue(const chain *c, const trial *t, const placement *placed)
{
    placement link = *placed;

    for (size_t copy = 0; copy < c->copies; copy++) {
        memcpy(link.matrices, c->matrices[copy], sizeof link.matrices);
        TRY(t->enqueue(t, &link, qg_device_queue(c->device)));
    }
    return QG_OK;
}

qg_status chain_record(const chain *c, const trial *t, const placement *placed,
                       qg_program **program)
{
    TRY(qg_program_begin(qg_device_queue(c->device)));
    qg_status status = chain_enqueue(c, t, placed);
    qg_status ended = qg_program_end(qg_device_queue(c->device), program);
    return status != QG_OK ? status : ended;
}

static int compare_seconds(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

qg_status race(contender *contenders, size_t count)
{
    double times[MOST_CONTENDERS][MOST_RUNS];
    size_t runs = 0;

    for (size_t i = 0; i < WARM_UP_RUNS * count; i++)
        TRY(contenders[i % count].run(contenders[i % count].context));
    for (double end = seconds_now() + WARM_UP_SECONDS; seconds_now() < end;)
        TRY(contenders[0].run(contenders[0].context));
    for (double end = seconds_now() + PATIENCE_SECONDS;
         runs < FEWEST_RUNS || (runs < MOST_RUNS && seconds_now() < end); runs++) {
        for (size_t i = 0; i < count; i++) {
            /* A GPU takes some 200 us to switch from another contender's context. */
            if (count > 1 && (runs == 0 || times[i][0] < SWITCH_MATTERS_SECONDS))
                TRY(contenders[i].run(contenders[i].context));
            double start = seconds_now();
            TRY(contenders[i].run(contenders[i].context));
            times[i][runs] = seconds_now() - start;
        }
    }
    for (size_t i = 0; i < count; i++) {
        qsort(times[i], runs, sizeof(double), compare_seconds);
        contenders[i].seconds = times[i][runs / 2];
    }
    return QG_OK;
}

qg_status run_replay(void *context)
{
    const replay *r = context;

    TRY(qg_program_run(r->program));
    return qg_queue_finish(r->queue);
}

static qg_status time_scans(const chain *c, const void *noise, size_t bytes, qg_buffer **buffers,
                            replay *r, contender *rival, double *seconds)
{
    for (size_t copy = 0; copy < c->copies; copy++) {
        TRY(qg_buffer_create(c->device, bytes, &buffers[copy]));
        TRY(qg_buffer_write(r->queue, buffers[copy], 0, noise, bytes));
    }
    TRY(qg_program_begin(r->queue));
    for (size_t copy = 0; copy < c->copies; copy++)
        qg_scan(r->queue, buffers[copy], 0, bytes);
    TRY(qg_program_end(r->queue, &r->program));

    contender both[2] = {{run_replay, r}, rival ? *rival : (contender){}};
    TRY(race(both, rival ? 2 : 1));
    if (rival)
        *rival = both[1];
    *seconds = both[0].seconds / (double)c->copies * (double)c->bytes / (double)bytes;
    return QG_OK;
}

qg_status chain_read_floor(const chain *c, contender *rival, double *seconds)
{
    size_t bytes = DIVIDE_UP(MIN(MAX(c->bytes, 1), FLOOR_PIECE_BYTES), 16) * 16;
    void *noise = allocate(bytes, 1);
    qg_buffer *buffers[MOST_COPIES] = {};
    replay r = {.queue = qg_device_queue(c->device)};

    random_fill(&(random_source){1}, noise, bytes);
    qg_status status = time_scans(c, noise, bytes, buffers, &r, rival, seconds);
    qg_program_free(r.program);
    for (size_t copy = 0; copy < c->copies; copy++)
        qg_buffer_free(buffers[copy]);
    free(noise);
    return status;
}
