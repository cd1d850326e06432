#ifndef FAULTS_STAND_IN_CUDA_H
#define FAULTS_STAND_IN_CUDA_H

#define STAND_IN_NAME "a stand-in that runs no kernels"

#endif
