#ifndef FAULTS_THREADS_H
#define FAULTS_THREADS_H

/* Several threads at once each list the devices, then open this one, use it and close it. Prints
 * what went wrong. */
bool threads_are_right(const char *device);

#endif
