/* What each driver function makes or releases, and how it reports a failure. */
#ifndef FAULTS_DRIVER_CALLS_H
#define FAULTS_DRIVER_CALLS_H
#include "harness/support.h"

/* Where a call has a handle. */
typedef struct place {
    enum {
        NOWHERE,
        RESULT,  /* it is returned, and the argument points to the status */
        GIVEN,   /* the argument is the handle */
        POINTED, /* the argument points to it */
        ORDINAL  /* the argument is a device's number */
    } kind;
    unsigned argument;
} place;

typedef struct driver_call {
    const char *name;
    place makes;
    place releases; /* a release takes effect even when it reports a failure */
    bool cannot_fail;
    bool sets_capture_mode; /* putting the caller's back is a release */
    bool spoils_output;     /* after a failure, Vulkan leaves most handles undefined */
    bool is_pooled;         /* what it makes goes when its command pool does */
} driver_call;

/* False for a function that is to be left alone. */
bool describe_call(const char *name, driver_call *call);
/* Its API's code for running out of memory. */
int failure_code(const char *name);

#endif
