/* Int8 cooperative matrices. Element i of a lane's totals is row TOTAL_ROW(i) and token
 * TOTAL_TOKEN(i). Vulkan leaves that to the driver, so a device runs confirm_matrices when it
 * opens. */

/* clang-format off */
#define weight_matrix icoopmatNV<8, gl_ScopeSubgroup, 16, 32>
#define code_matrix icoopmatNV<8, gl_ScopeSubgroup, 32, 8>
#define total_matrix icoopmatNV<32, gl_ScopeSubgroup, 16, 8>
/* clang-format on */

#define OWN_LANE gl_SubgroupInvocationID
#define TOTAL_ROW(i) (OWN_LANE / 4u + (i) / 2u * 8u)
#define TOTAL_TOKEN(i) (OWN_LANE % 4u * 2u + (i) % 2u)
