/* Ranges in every form of NVTX's own header. */
#include <nvtx3/nvToolsExt.h>
#include <stdio.h>

void gvarp_region_begin(const char *name, int64_t work) __attribute__((weak));
void gvarp_region_end(void) __attribute__((weak));

static void in_domain(nvtxDomainHandle_t domain, nvtxMessageType_t type, nvtxMessageValue_t message) {
    nvtxEventAttributes_t range = {.version = NVTX_VERSION, .size = sizeof range, .messageType = type, .message = message};
    nvtxDomainRangePushEx(domain, &range);
    nvtxDomainRangePop(domain);
}

int main(void) {
    nvtxDomainHandle_t own = nvtxDomainCreateW(L"own"), nccl = nvtxDomainCreateA("NCCL");
    if (gvarp_region_begin) gvarp_region_begin("outer", 5);
    printf("%d\n", nvtxRangePop()); /* nothing to pop */
    printf("%d\n", nvtxRangePushA("ascii"));
    nvtxRangePushW(L"wid\u00e9 \u20ac\U0001f600");
    nvtxRangePop();
    in_domain(nccl, NVTX_MESSAGE_TYPE_ASCII, (nvtxMessageValue_t){.ascii = "ncclAllReduce"});
    in_domain(own, NVTX_MESSAGE_TYPE_REGISTERED, (nvtxMessageValue_t){.registered = nvtxDomainRegisterStringA(own, "registered")});
    nvtxRangePushEx(&(nvtxEventAttributes_t){NVTX_VERSION, sizeof(nvtxEventAttributes_t), .messageType = 1, .message.ascii = "ex"});
    nvtxRangePop();
    nvtxRangePushA(NULL);
    nvtxRangePop();
    nvtxMarkA("mark");
    nvtxRangeEnd(nvtxRangeStartA("not nested"));
    nvtxRangePop();
    if (gvarp_region_end) gvarp_region_end();
    return 0;
}
