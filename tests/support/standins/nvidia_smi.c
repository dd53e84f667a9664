/* A stand-in for nvidia-smi, which shows the cards of the stand-in for NVML.
 * Its wording and exit codes follow captures of the real program and its manual. */
#include "nvml.c"

static char cell[256];
static int units = 1;

static const char *placeholder(nvmlReturn_t error) {
    return error == NVML_ERROR_NOT_SUPPORTED ? "[N/A]"
         : error == NVML_ERROR_NO_PERMISSION ? "[Insufficient Permissions]"
         : error == NVML_ERROR_FUNCTION_NOT_FOUND ? "[Function Not Found]"
         : error == NVML_ERROR_GPU_IS_LOST ? "[GPU is lost]"
         : error == NVML_ERROR_RESET_REQUIRED ? "[GPU requires reset]"
         : "[Unknown Error]";
}

/* The kinds: t text, n number, w milliwatts, m bytes, x mask, y yes or no, e enabled or not, a recovery action,
 * and the fabric's s state, r result and h health. */
static const struct { const char *name, *key; char kind; const char *unit, *header; } columns[] = {
    {"index", "index", 'n'}, {"uuid", "uuid", 't'}, {"name", "model", 't'}, {"pci.bus_id", "bus_id", 't'},
    {"driver_version", "driver", 't'},
    {"temperature.gpu", "temperature", 'n'}, {"temperature.memory", "memory_temperature", 'n'},
    {"utilization.gpu", "utilization", 'n', "%"}, {"utilization.memory", "memory_utilization", 'n', "%"},
    {"memory.used", "memory_used", 'm', "MiB"}, {"memory.reserved", "memory_reserved", 'm', "MiB"},
    {"memory.total", "memory_total", 'm', "MiB"},
    {"power.draw", "power_draw", 'w', "W"}, {"enforced.power.limit", "power_limit", 'w', "W"},
    {"fan.speed", "fan", 'n', "%"},
    {"clocks.current.graphics", "graphics_clock", 'n', "MHz"}, {"clocks.current.sm", "sm_clock", 'n', "MHz"},
    {"clocks.current.memory", "memory_clock", 'n', "MHz"},
    {"clocks_throttle_reasons.active", "clock_reasons", 'x', NULL, "clocks_event_reasons.active"},
    {"ecc.errors.corrected.volatile.total", "ecc_corrected", 'n'},
    {"ecc.errors.uncorrected.volatile.total", "ecc_uncorrected", 'n'},
    {"ecc.errors.corrected.aggregate.total", "ecc_corrected_lifetime", 'n'},
    {"ecc.errors.uncorrected.aggregate.total", "ecc_uncorrected_lifetime", 'n'},
    {"remapped_rows.correctable", "remapped_correctable", 'n'}, {"remapped_rows.uncorrectable", "remapped_uncorrectable", 'n'},
    {"remapped_rows.pending", "remap_pending", 'y'}, {"remapped_rows.failure", "remap_failed", 'y'},
    {"pcie.link.gen.current", "pcie_generation", 'n'}, {"pcie.link.gen.max", "pcie_generation_max", 'n'},
    {"pcie.link.width.current", "pcie_width", 'n'}, {"pcie.link.width.max", "pcie_width_max", 'n'},
    {"gpu_recovery_action", "recovery_action", 'a'}, {"mig.mode.current", "mig", 'e'},
    {"retired_pages.single_bit_ecc.count", "retired_correctable", 'n'}, {"retired_pages.double_bit.count", "retired_uncorrectable", 'n'},
    {"retired_pages.pending", "retire_pending", 'y'},
    {"ecc.errors.uncorrected.aggregate.sram.thresholdExceeded", "sram_threshold_exceeded", 'y'},
    {"fabric.state", "fabric_state", 's'}, {"fabric.status", "fabric_status", 'r'}, {"fabric.health.summary", "fabric_health", 'h'},
    {NULL},
};

static const char *quirk(int device, const char *prefix, const char *name) {
    char key[256];
    snprintf(key, sizeof key, "%s:%s", prefix, name);
    return standin_value(device, key);
}

static const char *format(int card, int at) {
    static const char *actions[] = {"None", "Reset", "Reboot", "Drain P2P", "Drain and Reset"};
    unsigned long long value;
    const char *text = quirk(card, "cell", columns[at].name);
    if (text) return text;
    nvmlReturn_t error = columns[at].kind == 't' ? lookup(card, columns[at].key, &text) : number(card, columns[at].key, &value);
    if (error) return placeholder(error);
    switch (columns[at].kind) {
    case 't': return text;
    case 'y': return value ? "Yes" : "No";
    case 'e': return value ? "Enabled" : "Disabled";
    case 'a': return actions[value];
    case 's': return (const char *[]){"N/A", "Not Started", "In Progress", "Completed"}[value];
    case 'r': return atoi(standin_value(card, "fabric_state")) != 3 ? "N/A" : !value ? "Success" : value == 23 ? "Insufficient Resources" : "Unknown Error";
    case 'h': return (const char *[]){"N/A", "Healthy", "Unhealthy", "Limited Capacity"}[value];
    case 'x': sprintf(cell, "0x%016llX", value); break;
    case 'w': sprintf(cell, "%.2f", value / 1000.0); break;
    case 'm': sprintf(cell, "%llu", (value + (1 << 20) - 1) >> 20); break;
    default: sprintf(cell, "%llu", value);
    }
    return units && columns[at].unit ? strcat(strcat(cell, " "), columns[at].unit) : cell;
}

/* 0 for a card that can be read, else the exit status; a card that this user may not see is passed over in silence. */
static int unusable(int card) {
    nvmlDevice_t device;
    nvmlReturn_t error = nvmlDeviceGetHandleByIndex_v2(card, &device);
    if (error && error != NVML_ERROR_NO_PERMISSION)
        printf("Unable to determine the device handle for GPU%s: %s\n", standin_value(card, "bus_id") + 4,
               error == NVML_ERROR_GPU_IS_LOST ? "GPU is lost.  Reboot the system to recover this GPU" : "Unknown Error");
    return !error ? 0 : error == NVML_ERROR_NO_PERMISSION ? -1 : error == NVML_ERROR_GPU_IS_LOST ? 15 : 255;
}

static void list(int card) {
    printf("GPU %d: %s (UUID: %s)\n", card, standin_value(card, "model"), standin_value(card, "uuid"));
    for (int at = 0, id = FIRST_INSTANCE(card); standin_value(id + at, "uuid"); at++)
        printf("  MIG %-11s Device %2d: (UUID: %s)\n", strstr(standin_value(id + at, "model"), "MIG ") + 4, at, standin_value(id + at, "uuid"));
}

static void apps(int card) {
    nvmlProcessInfo_t found[256];
    unsigned room = 256;
    nvmlReturn_t error = processes(HANDLE(card), &room, found);
    if (error) printf("%s, %s, [N/A]\n", standin_value(card, "uuid"), placeholder(error));
    for (unsigned at = 0; !error && at < room; at++) {
        sprintf(cell, "%llu", found[at].usedGpuMemory >> 20);
        printf("%s, %u, %s\n", standin_value(card, "uuid"), found[at].pid, ~found[at].usedGpuMemory ? cell : "[N/A]");
    }
}

/* The duration is the nonsense that several public outputs show. */
static void buffer(int card, const char *title, nvmlSamplingType_t type) {
    nvmlSample_t samples[256];
    nvmlValueType_t kind;
    unsigned found = 256, most = 0, least = ~0U, sum = 0;
    printf("    %s Utilization Samples\n", title);
    if (nvmlDeviceGetSamples(HANDLE(card), type, 0, &kind, &found, samples)) {
        for (const char **key = (const char *[]){"Duration", "Number of Samples", "Max", "Min", "Avg", NULL}; *key; key++)
            printf("        %-28s: N/A\n", *key);
        return;
    }
    for (unsigned at = 0; at < found; at++) {
        unsigned value = samples[at].sampleValue.uiVal;
        most = value > most ? value : most, least = value < least ? value : least, sum += value;
    }
    printf("        %-28s: 18446744073709.22 sec\n        %-28s: %u\n", "Duration", "Number of Samples", found);
    printf("        %-28s: %u %%\n        %-28s: %u %%\n        %-28s: %u %%\n", "Max", most, "Min", least, "Avg", sum / found);
}

static void utilization(int card) {
    printf("GPU %s\n    Utilization\n        %-28s: 0 %%\n", standin_value(card, "bus_id"), "Encoder");
    buffer(card, "GPU", NVML_GPU_UTILIZATION_SAMPLES);
    buffer(card, "Memory", NVML_MEMORY_UTILIZATION_SAMPLES);
    buffer(card, "ENC", NVML_ENC_UTILIZATION_SAMPLES);
    puts("");
}

int main(int argc, char **argv) {
    char *query = NULL, *chosen = NULL, mode = 0, logged[4096] = "nvidia-smi";
    int header = 1, asked[256], width = 0, status = 0, shown = 0;
    unsigned cards;
    for (int at = 1; at < argc; at++) {
        strncat(strcat(logged, " "), argv[at], 2000);
        if (!strncmp(argv[at], "--query-gpu=", 12)) mode = 'q', query = strdup(argv[at] + 12);
        else if (!strcmp(argv[at], "--query-compute-apps=gpu_uuid,pid,used_gpu_memory")) mode = 'p';
        else if (!strcmp(argv[at], "-q") && argc == 4 && !strcmp(argv[2], "-d") && !strcmp(argv[3], "UTILIZATION")) mode = 'u', at = argc;
        else if (!strcmp(argv[at], "-L")) mode = 'L';
        else if (!strcmp(argv[at], "-i")) chosen = argv[++at];
        else if (!strncmp(argv[at], "--format=csv", 12)) header = !strstr(argv[at], "noheader"), units = !strstr(argv[at], "nounits");
        else return puts("Invalid combination of input arguments. Please run 'nvidia-smi -h' for help."), 2;
    }
    standin_log(logged);
    if (standin_value(NODE, "unkillable")) setsid(); /* out of reach of its caller's signals, as if stuck in the kernel */
    nvmlReturn_t error = nvmlInitWithFlags(0);
    if (error == NVML_ERROR_LIB_RM_VERSION_MISMATCH)
        return puts("Failed to initialize NVML: Driver/library version mismatch\nNVML library version: 590.48"), 18;
    if (error == NVML_ERROR_DRIVER_NOT_LOADED)
        return puts("NVIDIA-SMI has failed because it couldn't communicate with the NVIDIA driver."), 9;
    if (error || nvmlDeviceGetCount_v2(&cards)) return puts("Failed to initialize NVML: Unknown Error"), 255;
    for (char *name; (name = strsep(&query, ",")); width++) {
        int at = 0;
        while (columns[at].name && strcmp(columns[at].name, name)) at++;
        if (!columns[at].name || quirk(NODE, "unknown", name)) return printf("Field \"%s\" is not a valid field to query.\n\n", name), 2;
        asked[width] = at;
    }
    if (mode != 'L' && !chosen && standin_value(NODE, "lost_stops_query"))
        for (unsigned card = 0; card < cards; card++)
            if ((status = unusable(card)) > 0) return status;
    for (int at = 0; header && at < width; at++) {
        const char *unit = columns[asked[at]].unit, *name = columns[asked[at]].header;
        printf(unit ? "%s [%s]" : "%s", name ? name : columns[asked[at]].name, unit);
        fputs(at + 1 < width ? ", " : "\n", stdout);
    }
    status = 0;
    for (unsigned card = 0; card < cards; card++) {
        if (chosen && strcmp(chosen, standin_value(card, "uuid")) && strcmp(chosen, standin_value(card, "index"))) continue;
        int refused = unusable(card);
        if (refused > 0) status = refused;
        if (refused) continue;
        shown++;
        if (mode == 'L') list(card);
        if (mode == 'p') apps(card);
        if (mode == 'u') utilization(card);
        for (int at = 0; at < width; at++) printf("%s%s", format(card, asked[at]), at + 1 < width ? ", " : "\n");
        if (standin_value(card, "inforom_corrupt"))
            printf("WARNING: infoROM is corrupted at gpu %s\n", standin_value(card, "bus_id") + 4), status = 14;
    }
    nvmlShutdown();
    return shown || status ? status : (puts("No devices were found"), 6);
}
