/* A stand-in for libnvidia-ml.so.1, compiled against NVIDIA's own nvml.h: every struct and signature is the header's.
 *
 * It answers from the file $NVML_STANDIN/state, which nvml.py writes and may replace at any time. A line is
 * "DEVICE KEY VALUE", in NVML's units. A value of "!N" is error N, "hang" blocks until the value changes, and a
 * missing key is NOT_SUPPORTED. Each call is logged in $NVML_STANDIN/calls. */
#define NVML_NO_UNVERSIONED_FUNC_DEFS
#include <fcntl.h>
#include <nvml.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#define NODE (-1)
#define FIRST_INSTANCE(card) (100 + 8 * (card))
#define ID(handle) ((int)(intptr_t)(handle) - 1)
#define HANDLE(id) ((nvmlDevice_t)(intptr_t)((id) + 1))
#define TRY(call) do { nvmlReturn_t failed = (call); if (failed) return failed; } while (0)
#define ENTER TRY(enter(__func__))
#define GET(key, out) do { unsigned long long got; TRY(number(ID(device), key, &got)); *(out) = got; } while (0)

static struct { int device; char *key, *value; } entries[4096];
static int count, opened;
static unsigned long long listening;
static long events_read;

static const char *path(const char *name) {
    static char text[4096];
    snprintf(text, sizeof text, "%s/%s", getenv("NVML_STANDIN"), name);
    return text;
}

static void reload(void) {
    static char text[1 << 18];
    static struct stat loaded;
    static int file = -1; /* kept open, so that the next version cannot get the same inode */
    struct stat now;
    if (stat(path("state"), &now) || now.st_ino == loaded.st_ino) return;
    close(file);
    file = open(path("state"), O_RDONLY | O_CLOEXEC);
    fstat(file, &loaded);
    text[read(file, text, sizeof text - 1)] = 0;
    count = 0;
    for (char *rest = text, *line; (line = strsep(&rest, "\n")) && *line; count++) {
        entries[count].device = atoi(strsep(&line, " "));
        entries[count].key = strsep(&line, " ");
        entries[count].value = line;
    }
}

const char *standin_value(int device, const char *key) {
    reload();
    for (int at = 0; at < count; at++)
        if (entries[at].device == device && !strcmp(entries[at].key, key)) return entries[at].value;
    return NULL;
}

static nvmlReturn_t lookup(int device, const char *key, const char **value) {
    const char *everything = standin_value(device, "error");
    if (everything) return atoi(everything + 1);
    while ((*value = standin_value(device, key)) && !strcmp(*value, "hang")) usleep(50000);
    return !*value ? NVML_ERROR_NOT_SUPPORTED : **value == '!' ? atoi(*value + 1) : NVML_SUCCESS;
}

/* "load" is START REPEAT, then SECONDS UTILIZATION MILLIWATTS BYTES for each step. The last step lasts for ever. */
static void follow_load(int device, const char *key, double ago, unsigned long long *out) {
    char *text = (char *)standin_value(device, "load");
    if (!text) return;
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    double left = now.tv_sec + now.tv_nsec / 1e9 - ago - strtod(text, &text), energy = 0, step[4];
    int repeat = strtol(text, &text, 10);
    if (left < 0) return;
    for (char *next = text;; next = *next ? next : text) {
        for (int at = 0; at < 4; at++) step[at] = strtod(next, &next);
        if (left < step[0] || (!*next && !repeat)) break;
        left -= step[0];
        energy += step[0] * step[2];
    }
    if (!strcmp(key, "utilization")) *out = step[1];
    if (!strcmp(key, "power_draw")) *out = step[2];
    if (!strcmp(key, "memory_used")) *out = step[3];
    if (!strcmp(key, "energy")) *out += energy + left * step[2];
}

static nvmlReturn_t number(int device, const char *key, unsigned long long *out) {
    const char *value;
    TRY(lookup(device, key, &value));
    *out = strtoull(value, NULL, 10);
    follow_load(device, key, 0, out);
    return NVML_SUCCESS;
}

static nvmlReturn_t words(int device, const char *key, char *out, unsigned length) {
    const char *value;
    TRY(lookup(device, key, &value));
    return (unsigned)snprintf(out, length, "%s", value) < length ? NVML_SUCCESS : NVML_ERROR_INSUFFICIENT_SIZE;
}

void standin_log(const char *name) {
    static int calls = -1;
    char line[4096];
    if (calls < 0) calls = open(path("calls"), O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0666);
    if (write(calls, line, snprintf(line, sizeof line, "%.4000s\n", name)) < 0) abort();
}

static nvmlReturn_t enter(const char *name) {
    standin_log(name);
    return opened ? NVML_SUCCESS : NVML_ERROR_UNINITIALIZED;
}

nvmlReturn_t nvmlInitWithFlags(unsigned flags) {
    unsigned long long ignored;
    standin_log(__func__);
    TRY(number(NODE, "init", &ignored));
    opened++;
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlShutdown(void) { ENTER; opened--; return NVML_SUCCESS; }
const char *nvmlErrorString(nvmlReturn_t result) { return "Unknown Error"; }
nvmlReturn_t nvmlSystemGetDriverVersion(char *out, unsigned length) { ENTER; return words(NODE, "driver", out, length); }
nvmlReturn_t nvmlDeviceGetCount_v2(unsigned *out) { nvmlDevice_t device = HANDLE(NODE); ENTER; GET("count", out); return 0; }

nvmlReturn_t nvmlDeviceGetHandleByIndex_v2(unsigned index, nvmlDevice_t *out) {
    ENTER;
    if (!standin_value(index, "uuid")) return NVML_ERROR_INVALID_ARGUMENT;
    const char *error = standin_value(index, "error");
    *out = HANDLE(index);
    return error ? atoi(error + 1) : NVML_SUCCESS;
}

#define SIMPLE(name, type, key) nvmlReturn_t nvmlDeviceGet##name(nvmlDevice_t device, type *out) { ENTER; GET(key, out); return 0; }
SIMPLE(MinorNumber, unsigned, "minor")
SIMPLE(PowerUsage, unsigned, "power_draw")
SIMPLE(EnforcedPowerLimit, unsigned, "power_limit")
SIMPLE(TotalEnergyConsumption, unsigned long long, "energy")
SIMPLE(FanSpeed, unsigned, "fan")
SIMPLE(CurrentClocksEventReasons, unsigned long long, "clock_reasons")
SIMPLE(CurrentClocksThrottleReasons, unsigned long long, "clock_reasons")
SIMPLE(CurrPcieLinkGeneration, unsigned, "pcie_generation")
SIMPLE(MaxPcieLinkGeneration, unsigned, "pcie_generation_max")
SIMPLE(CurrPcieLinkWidth, unsigned, "pcie_width")
SIMPLE(MaxPcieLinkWidth, unsigned, "pcie_width_max")
SIMPLE(PcieReplayCounter, unsigned, "pcie_replays")
SIMPLE(RetiredPagesPendingStatus, nvmlEnableState_t, "retire_pending")
SIMPLE(GpuInstanceId, unsigned, "gpu_instance")

nvmlReturn_t nvmlDeviceGetUUID(nvmlDevice_t device, char *out, unsigned length) { ENTER; return words(ID(device), "uuid", out, length); }
nvmlReturn_t nvmlDeviceGetName(nvmlDevice_t device, char *out, unsigned length) { ENTER; return words(ID(device), "model", out, length); }
nvmlReturn_t nvmlDeviceGetPciInfo_v3(nvmlDevice_t device, nvmlPciInfo_t *pci) { ENTER; return words(ID(device), "bus_id", pci->busId, sizeof pci->busId); }
nvmlReturn_t nvmlDeviceGetMaxMigDeviceCount(nvmlDevice_t device, unsigned *out) { ENTER; *out = 7; return 0; }
nvmlReturn_t nvmlDeviceGetMigMode(nvmlDevice_t device, unsigned *current, unsigned *pending) { ENTER; GET("mig", current); GET("mig", pending); return 0; }

nvmlReturn_t nvmlDeviceGetMigDeviceHandleByIndex(nvmlDevice_t device, unsigned index, nvmlDevice_t *out) {
    ENTER;
    *out = HANDLE(FIRST_INSTANCE(ID(device)) + index);
    return standin_value(ID(*out), "uuid") ? NVML_SUCCESS : NVML_ERROR_NOT_FOUND;
}

nvmlReturn_t nvmlDeviceGetTemperature(nvmlDevice_t device, nvmlTemperatureSensors_t sensor, unsigned *out) {
    ENTER;
    if (sensor != NVML_TEMPERATURE_GPU) return NVML_ERROR_INVALID_ARGUMENT;
    GET("temperature", out);
    return 0;
}

nvmlReturn_t nvmlDeviceGetTemperatureV(nvmlDevice_t device, nvmlTemperature_t *out) {
    ENTER;
    if (out->version != nvmlTemperature_v1) return NVML_ERROR_ARGUMENT_VERSION_MISMATCH;
    if (out->sensorType != NVML_TEMPERATURE_GPU) return NVML_ERROR_INVALID_ARGUMENT;
    GET("temperature", &out->temperature);
    return 0;
}

nvmlReturn_t nvmlDeviceGetUtilizationRates(nvmlDevice_t device, nvmlUtilization_t *out) {
    ENTER; GET("utilization", &out->gpu); GET("memory_utilization", &out->memory); return 0;
}

nvmlReturn_t nvmlDeviceGetMemoryInfo_v2(nvmlDevice_t device, nvmlMemory_v2_t *out) {
    ENTER;
    if (out->version != nvmlMemory_v2) return NVML_ERROR_ARGUMENT_VERSION_MISMATCH;
    GET("memory_used", &out->used); GET("memory_total", &out->total); GET("memory_reserved", &out->reserved);
    out->free = out->total - out->used - out->reserved;
    return 0;
}

nvmlReturn_t nvmlDeviceGetMemoryInfo(nvmlDevice_t device, nvmlMemory_t *out) {
    unsigned long long reserved;
    ENTER; GET("memory_used", &out->used); GET("memory_total", &out->total); GET("memory_reserved", &reserved);
    out->used += reserved;
    out->free = out->total - out->used;
    return 0;
}

nvmlReturn_t nvmlDeviceGetClockInfo(nvmlDevice_t device, nvmlClockType_t type, unsigned *out) {
    ENTER;
    GET(type == NVML_CLOCK_GRAPHICS ? "graphics_clock" : type == NVML_CLOCK_SM ? "sm_clock" : type == NVML_CLOCK_MEM ? "memory_clock" : "", out);
    return 0;
}

nvmlReturn_t nvmlDeviceGetTotalEccErrors(nvmlDevice_t device, nvmlMemoryErrorType_t type, nvmlEccCounterType_t counter, unsigned long long *out) {
    char key[40];
    ENTER;
    sprintf(key, "ecc_%scorrected%s", type == NVML_MEMORY_ERROR_TYPE_UNCORRECTED ? "un" : "", counter == NVML_AGGREGATE_ECC ? "_lifetime" : "");
    GET(key, out);
    return 0;
}

nvmlReturn_t nvmlDeviceGetRemappedRows(nvmlDevice_t device, unsigned *corrRows, unsigned *uncRows, unsigned *isPending, unsigned *failureOccurred) {
    ENTER;
    GET("remapped_correctable", corrRows); GET("remapped_uncorrectable", uncRows);
    GET("remap_pending", isPending); GET("remap_failed", failureOccurred);
    return 0;
}

nvmlReturn_t nvmlDeviceGetFieldValues(nvmlDevice_t device, int wanted, nvmlFieldValue_t *fields) {
    ENTER;
    for (nvmlFieldValue_t *field = fields; field < fields + wanted; field++) {
        unsigned long long value = 0;
        unsigned id = field->fieldId;
        const char *key = id == NVML_FI_DEV_MEMORY_TEMP ? "memory_temperature" : id == NVML_FI_DEV_GET_GPU_RECOVERY_ACTION ? "recovery_action"
                        : id == NVML_FI_DEV_RETIRED_SBE ? "retired_correctable" : id == NVML_FI_DEV_RETIRED_DBE ? "retired_uncorrectable" : "";
        field->nvmlReturn = number(ID(device), key, &value);
        if (wanted == 1 && standin_value(NODE, "field_fails_call")) TRY(field->nvmlReturn);
        field->valueType = NVML_VALUE_TYPE_UNSIGNED_INT;
        field->value.ullVal = ~0ULL; /* junk for whoever reads the wrong member */
        field->value.uiVal = value;
    }
    return 0;
}

nvmlReturn_t nvmlDeviceGetSramEccErrorStatus(nvmlDevice_t device, nvmlEccSramErrorStatus_t *out) {
    ENTER;
    if (out->version != nvmlEccSramErrorStatus_v1) return NVML_ERROR_ARGUMENT_VERSION_MISMATCH;
    GET("sram_threshold_exceeded", &out->bThresholdExceeded);
    return 0;
}

nvmlReturn_t nvmlDeviceGetRepairStatus(nvmlDevice_t device, nvmlRepairStatus_t *out) {
    ENTER;
    if (out->version != nvmlRepairStatus_v1) return NVML_ERROR_ARGUMENT_VERSION_MISMATCH;
    GET("channel_repair_pending", &out->bChannelRepairPending); GET("tpc_repair_pending", &out->bTpcRepairPending);
    return 0;
}

nvmlReturn_t nvmlDeviceGetGpuFabricInfo(nvmlDevice_t device, nvmlGpuFabricInfo_t *out) {
    ENTER; GET("fabric_state", &out->state); GET("fabric_status", &out->status); return 0;
}

nvmlReturn_t nvmlDeviceGetGpuFabricInfoV(nvmlDevice_t device, nvmlGpuFabricInfoV_t *out) {
    ENTER;
    if (out->version != nvmlGpuFabricInfo_v3 || !standin_value(ID(device), "fabric_health")) return NVML_ERROR_ARGUMENT_VERSION_MISMATCH;
    GET("fabric_state", &out->state); GET("fabric_status", &out->status); GET("fabric_health", &out->healthSummary);
    return 0;
}

/* The driver's buffer holds "buffered" samples, six a second. "buffer" replaces their value, as if it were stale. */
nvmlReturn_t nvmlDeviceGetSamples(nvmlDevice_t device, nvmlSamplingType_t type, unsigned long long since, nvmlValueType_t *kind, unsigned *room, nvmlSample_t *out) {
    const char *key = type == NVML_GPU_UTILIZATION_SAMPLES ? "utilization" : type == NVML_MEMORY_UTILIZATION_SAMPLES ? "memory_utilization" : "";
    const char *text, *mig = standin_value(ID(device), "mig");
    ENTER;
    if (mig && atoi(mig)) return NVML_ERROR_NOT_SUPPORTED;
    GET("buffered", room);
    TRY(lookup(ID(device), standin_value(ID(device), "buffer") ? "buffer" : key, &text));
    unsigned long long steady = strtoull(text, NULL, 10);
    *kind = NVML_VALUE_TYPE_UNSIGNED_INT;
    for (unsigned at = 0; out && at < *room; at++) {
        unsigned long long value = steady;
        follow_load(ID(device), key, (*room - 1 - at) / 6.0, &value);
        out[at].timeStamp = (time(NULL) - (*room - 1 - at) / 6.0) * 1e6;
        out[at].sampleValue.ullVal = ~0ULL;
        out[at].sampleValue.uiVal = value;
    }
    return *room ? NVML_SUCCESS : NVML_ERROR_NOT_FOUND;
}

/* "processes" is PID BYTES GPU_INSTANCE for each. */
static nvmlReturn_t processes(nvmlDevice_t device, unsigned *room, nvmlProcessInfo_t *out) {
    char *text;
    unsigned found = 0, limit = *room;
    TRY(lookup(ID(device), "processes", (const char **)&text));
    for (; *text; found++) {
        nvmlProcessInfo_t process = {.computeInstanceId = ~0U};
        process.pid = strtoull(text, &text, 10);
        process.usedGpuMemory = strtoull(text, &text, 10);
        process.gpuInstanceId = strtoull(text, &text, 10);
        if (found < limit) out[found] = process;
    }
    *room = found;
    return found > limit ? NVML_ERROR_INSUFFICIENT_SIZE : NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetComputeRunningProcesses_v3(nvmlDevice_t device, unsigned *room, nvmlProcessInfo_t *out) { ENTER; return processes(device, room, out); }
nvmlReturn_t nvmlDeviceGetComputeRunningProcesses_v2(nvmlDevice_t device, unsigned *room, nvmlProcessInfo_v2_t *out) { ENTER; return processes(device, room, out); }

/* GPM, on a card with "gpm". Its metrics are the keys gpm_NAME of the card or instance, in % and MiB/s. "unfilled"
 * leaves a metric's slot as it was. The utilization of a device with a "load" is its mean between the two samples. */
struct nvmlGpmSample_st { int device; double time; };

nvmlReturn_t nvmlGpmQueryDeviceSupport(nvmlDevice_t device, nvmlGpmSupport_t *out) {
    ENTER;
    if (out->version != NVML_GPM_SUPPORT_VERSION) return NVML_ERROR_ARGUMENT_VERSION_MISMATCH;
    out->isSupportedDevice = 0;
    if (standin_value(ID(device), "gpm")) GET("gpm", &out->isSupportedDevice);
    return 0;
}

nvmlReturn_t nvmlGpmSampleAlloc(nvmlGpmSample_t *out) { ENTER; return (*out = calloc(1, sizeof **out)) ? 0 : NVML_ERROR_MEMORY; }
nvmlReturn_t nvmlGpmSampleFree(nvmlGpmSample_t sample) { ENTER; free(sample); return sample ? 0 : NVML_ERROR_INVALID_ARGUMENT; }

static double seconds_now(void) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return now.tv_sec + now.tv_nsec / 1e9;
}

static nvmlReturn_t take_sample(int card, int device, nvmlGpmSample_t sample) {
    unsigned long long value;
    TRY(number(card, "gpm", &value));
    if (!value) return NVML_ERROR_NOT_SUPPORTED;
    if (standin_value(device, "gpm_sample")) TRY(number(device, "gpm_sample", &value));
    *sample = (struct nvmlGpmSample_st){device, seconds_now()};
    return 0;
}

nvmlReturn_t nvmlGpmSampleGet(nvmlDevice_t device, nvmlGpmSample_t sample) { ENTER; return take_sample(ID(device), ID(device), sample); }

nvmlReturn_t nvmlGpmMigSampleGet(nvmlDevice_t device, unsigned gpuInstanceId, nvmlGpmSample_t sample) {
    ENTER;
    for (int at = FIRST_INSTANCE(ID(device)); at < FIRST_INSTANCE(ID(device) + 1); at++) {
        const char *id = standin_value(at, "gpu_instance");
        if (id && (unsigned)atoi(id) == gpuInstanceId) return take_sample(ID(device), at, sample);
    }
    return NVML_ERROR_INVALID_ARGUMENT;
}

static const char *const metric_keys[NVML_GPM_METRIC_MAX] = {
    [NVML_GPM_METRIC_GRAPHICS_UTIL] = "gpm_utilization", [NVML_GPM_METRIC_SM_UTIL] = "gpm_sm_activity",
    [NVML_GPM_METRIC_ANY_TENSOR_UTIL] = "gpm_tensor_activity", [NVML_GPM_METRIC_DRAM_BW_UTIL] = "gpm_dram_activity",
    [NVML_GPM_METRIC_PCIE_TX_PER_SEC] = "gpm_pcie_tx", [NVML_GPM_METRIC_PCIE_RX_PER_SEC] = "gpm_pcie_rx",
    [NVML_GPM_METRIC_NVLINK_TOTAL_TX_PER_SEC] = "gpm_nvlink_tx", [NVML_GPM_METRIC_NVLINK_TOTAL_RX_PER_SEC] = "gpm_nvlink_rx",
};

static double mean_load(int device, double from, double to) {
    double sum = 0, now = seconds_now();
    for (int at = 0; at < 100; at++) {
        unsigned long long value = 0;
        follow_load(device, "utilization", now - from - (to - from) * (at + 0.5) / 100, &value);
        sum += value;
    }
    return sum / 100;
}

/* The header does not say what samples that are too close give. Here it is an error. */
nvmlReturn_t nvmlGpmMetricsGet(nvmlGpmMetricsGet_t *get) {
    ENTER;
    if (get->version != NVML_GPM_METRICS_GET_VERSION) return NVML_ERROR_ARGUMENT_VERSION_MISMATCH;
    nvmlGpmSample_t older = get->sample1, newer = get->sample2;
    if (!older || !newer || !older->time || older->device != newer->device || newer->time - older->time <= 0.1) return NVML_ERROR_INVALID_ARGUMENT;
    for (nvmlGpmMetric_t *metric = get->metrics; metric < get->metrics + get->numMetrics; metric++) {
        const char *text, *key = metric->metricId < NVML_GPM_METRIC_MAX ? metric_keys[metric->metricId] : NULL;
        nvmlReturn_t result = lookup(newer->device, key ? key : "", &text);
        if (!result && !strcmp(text, "unfilled")) continue;
        metric->nvmlReturn = result;
        metric->value = result ? 50 : strtod(text, NULL); /* junk for whoever ignores the code */
        if (metric->metricId == NVML_GPM_METRIC_GRAPHICS_UTIL && standin_value(newer->device, "load"))
            metric->value = mean_load(newer->device, older->time, newer->time);
    }
    return 0;
}

/* Events are the lines "CARD XID" that are added to the file "xids" while the set exists: there is no history. */
nvmlReturn_t nvmlEventSetCreate(nvmlEventSet_t *set) {
    struct stat file;
    ENTER;
    events_read = stat(path("xids"), &file) ? 0 : file.st_size;
    *set = (nvmlEventSet_t)&events_read;
    return 0;
}

nvmlReturn_t nvmlDeviceRegisterEvents(nvmlDevice_t device, unsigned long long types, nvmlEventSet_t set) {
    ENTER;
    if (types & nvmlEventTypeXidCriticalError) listening |= 1ULL << ID(device);
    return 0;
}

nvmlReturn_t nvmlEventSetWait_v2(nvmlEventSet_t set, nvmlEventData_t *event, unsigned milliseconds) {
    int card, xid, got = 0;
    ENTER;
    FILE *file = fopen(path("xids"), "r");
    if (file) {
        got = !fseek(file, events_read, SEEK_SET) && fscanf(file, "%d %d\n", &card, &xid) == 2;
        if (got) events_read = ftell(file);
        fclose(file);
    }
    if (!got || !(listening >> card & 1)) return NVML_ERROR_TIMEOUT;
    *event = (nvmlEventData_t){.device = HANDLE(card), .eventType = nvmlEventTypeXidCriticalError, .eventData = xid};
    return 0;
}
