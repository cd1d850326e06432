#include "driver_calls.h"

#include <string.h>

/* A function of CUDA, NVRTC or OpenCL that only returns a status needs no row. Every Vulkan
 * function that the library calls does, unless it returns nothing and releases nothing. */
static const driver_call calls[] = {
    {"cuGetErrorString", .cannot_fail = true},
    {"cuDevicePrimaryCtxRetain", {ORDINAL, 1}},
    {"cuDevicePrimaryCtxRelease_v2", .releases = {ORDINAL, 0}},
    {"cuCtxPushCurrent_v2", {GIVEN, 0}},
    {"cuCtxPopCurrent_v2", .releases = {POINTED, 0}},
    {"cuThreadExchangeStreamCaptureMode", .sets_capture_mode = true},
    {"cuMemAlloc_v2", {POINTED, 0}},
    {"cuMemFree_v2", .releases = {GIVEN, 0}},
    {"cuStreamCreate", {POINTED, 0}},
    {"cuStreamDestroy_v2", .releases = {GIVEN, 0}},
    {"cuStreamBeginCapture_v2", {GIVEN, 0}},
    {"cuStreamEndCapture", {POINTED, 1}, {GIVEN, 0}},
    {"cuGraphDestroy", .releases = {GIVEN, 0}},
    {"cuGraphInstantiateWithFlags", {POINTED, 0}},
    {"cuGraphExecDestroy", .releases = {GIVEN, 0}},
    {"cuModuleLoadData", {POINTED, 0}},
    {"cuModuleUnload", .releases = {GIVEN, 0}},
    {"nvrtcCreateProgram", {POINTED, 0}},
    {"nvrtcDestroyProgram", .releases = {POINTED, 0}},

    {"clCreateContext", {RESULT, 5}},
    {"clRetainContext", {GIVEN, 0}},
    {"clReleaseContext", .releases = {GIVEN, 0}},
    {"clCreateCommandQueue", {RESULT, 3}},
    {"clRetainCommandQueue", {GIVEN, 0}},
    {"clReleaseCommandQueue", .releases = {GIVEN, 0}},
    {"clCreateBuffer", {RESULT, 4}},
    {"clRetainMemObject", {GIVEN, 0}},
    {"clReleaseMemObject", .releases = {GIVEN, 0}},
    {"clCreateProgramWithSource", {RESULT, 4}},
    {"clCreateProgramWithBinary", {RESULT, 6}},
    {"clReleaseProgram", .releases = {GIVEN, 0}},
    {"clCreateKernel", {RESULT, 2}},
    {"clReleaseKernel", .releases = {GIVEN, 0}},

#define VULKAN_OBJECT(type)                                                                        \
    {"vkCreate" #type, {POINTED, 3}, .spoils_output = true},                                       \
        VULKAN_RELEASE("vkDestroy" #type, GIVEN, 1)
#define VULKAN_RELEASE(name, ...) {name, .releases = {__VA_ARGS__}, .cannot_fail = true}
    VULKAN_OBJECT(Buffer),
    VULKAN_OBJECT(CommandPool),
    VULKAN_OBJECT(DescriptorPool),
    VULKAN_OBJECT(DescriptorSetLayout),
    VULKAN_OBJECT(Fence),
    VULKAN_OBJECT(PipelineCache),
    VULKAN_OBJECT(PipelineLayout),
    VULKAN_OBJECT(ShaderModule),
    {"vkCreateDevice", {POINTED, 3}, .spoils_output = true},
    VULKAN_RELEASE("vkDestroyDevice", GIVEN, 0),
    {"vkAllocateMemory", {POINTED, 3}, .spoils_output = true},
    VULKAN_RELEASE("vkFreeMemory", GIVEN, 1),
    {"vkCreateComputePipelines", {POINTED, 5}},
    VULKAN_RELEASE("vkDestroyPipeline", GIVEN, 1),
    {"vkAllocateCommandBuffers", {POINTED, 2}, .is_pooled = true},
    VULKAN_RELEASE("vkFreeCommandBuffers", POINTED, 3),
    {"vkAllocateDescriptorSets"},
    {"vkBeginCommandBuffer"},
    {"vkBindBufferMemory"},
    {"vkCreateInstance"},
    {"vkDeviceWaitIdle"},
    {"vkEndCommandBuffer"},
    {"vkEnumerateDeviceExtensionProperties"},
    {"vkEnumeratePhysicalDevices"},
    {"vkGetFenceStatus"},
    {"vkGetPhysicalDeviceCooperativeMatrixPropertiesNV"},
    {"vkGetPipelineCacheData"},
    {"vkMapMemory"},
    {"vkQueueSubmit"},
    {"vkResetDescriptorPool"},
    {"vkResetFences"},
    {"vkWaitForFences"},
};

int failure_code(const char *name)
{
    static const struct {
        const char *prefix;
        int code;
    } apis[] = {{"cu", 2}, {"nvrtc", 1}, {"cl", -6}, {"vk", -1}};

    for (size_t i = 0; i < COUNT(apis); i++) {
        if (strncmp(name, apis[i].prefix, strlen(apis[i].prefix)) == 0)
            return apis[i].code;
    }
    return 0;
}

bool describe_call(const char *name, driver_call *call)
{
    for (size_t i = 0; i < COUNT(calls); i++) {
        if (strcmp(calls[i].name, name) == 0) {
            *call = calls[i];
            return true;
        }
    }
    *call = (driver_call){name};
    return failure_code(name) != 0 && strncmp(name, "vk", 2) != 0;
}
