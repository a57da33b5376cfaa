/* A QEMU plugin (API version 1) that reports which blocks of instructions a program ran.
 *
 *     qemu-aarch64 -plugin plugin.so,out=FILE[,threads=on][,l1=KIB,l2=KIB] PROGRAM
 *
 * The program marks regions with umask(), a system call that cannot fail, ignores the high bits and is as easy to
 * reach from Python as from C. MARK_BEGIN starts a region; MARK_END reports it and starts the next. A report is:
 *
 *     B PC COUNT[,COUNT...] INSTRUCTION...   for each block that ran; bytes in memory order, in hex
 *     END L1_MISSES L2_MISSES
 *
 * With threads=on there is a count for each thread. With l1 and l2, data accesses go through two LRU caches.
 */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MARK_BEGIN = 0x51510012, MARK_END = 0x51520012 };
enum { MAX_THREADS = 8, LINE_BYTES = 64, L1_WAYS = 4, L2_WAYS = 16 };

/* The part of QEMU's interface that is used here. Debian ships no header for it. */
typedef uint64_t plugin_id;
typedef void syscall_callback(plugin_id, unsigned, int64_t, uint64_t, uint64_t, uint64_t, uint64_t, uint64_t, uint64_t,
                              uint64_t, uint64_t);
enum { INLINE_ADD_U64 = 0, NO_REGISTERS = 0, READS_AND_WRITES = 3 };
void qemu_plugin_register_vcpu_tb_trans_cb(plugin_id, void (*)(plugin_id, void *));
void qemu_plugin_register_vcpu_syscall_cb(plugin_id, syscall_callback *);
void qemu_plugin_register_vcpu_tb_exec_inline(void *block, int operation, void *counter, uint64_t add);
void qemu_plugin_register_vcpu_tb_exec_cb(void *block, void (*)(unsigned, void *), int flags, void *data);
void qemu_plugin_register_vcpu_mem_cb(void *instruction, void (*)(unsigned, uint32_t, uint64_t, void *), int flags,
                                      int accesses, void *data);
size_t qemu_plugin_tb_n_insns(const void *block);
uint64_t qemu_plugin_tb_vaddr(const void *block);
void *qemu_plugin_tb_get_insn(const void *block, size_t index);
const void *qemu_plugin_insn_data(const void *instruction);
size_t qemu_plugin_insn_size(const void *instruction);
int qemu_plugin_version = 1;

struct block {
    struct block *next;
    uint64_t pc, counts[MAX_THREADS];
    char hex[];
};

struct cache {
    uint64_t *lines; /* For each set, the most recently used first. */
    uint64_t sets, ways, misses;
};

static struct block *blocks;
static struct cache l1, l2;
static FILE *out;
static int64_t umask_number;
static int threads = 1, started;

static void create_cache(struct cache *cache, const char *kib, uint64_t ways) {
    cache->ways = ways;
    cache->sets = strtoull(kib, NULL, 10) * 1024 / LINE_BYTES / ways;
    cache->lines = calloc(cache->sets * ways, sizeof *cache->lines);
    if (!cache->lines) abort();
}

static int hits(struct cache *cache, uint64_t line) {
    uint64_t *set = cache->lines + line % cache->sets * cache->ways, moving = line;
    for (uint64_t way = 0; way < cache->ways; way++) {
        uint64_t displaced = set[way];
        set[way] = moving;
        if (displaced == line) return 1;
        moving = displaced;
    }
    cache->misses++;
    return 0;
}

static void on_access(unsigned thread, uint32_t info, uint64_t address, void *data) {
    if (started && !hits(&l1, address / LINE_BYTES)) hits(&l2, address / LINE_BYTES);
}

static void on_execute(unsigned thread, void *block) { ((struct block *)block)->counts[thread % MAX_THREADS]++; }

static void on_translate(plugin_id id, void *translated) {
    size_t length = qemu_plugin_tb_n_insns(translated);
    struct block *block = calloc(1, sizeof *block + 9 * length + 1);
    if (!block) abort();
    char *hex = block->hex;
    for (size_t i = 0; i < length; i++) {
        void *instruction = qemu_plugin_tb_get_insn(translated, i);
        const uint8_t *bytes = qemu_plugin_insn_data(instruction);
        *hex++ = ' ';
        /* At the end of a page of Thumb code, QEMU's size includes the bytes that it looked ahead at. */
        const size_t size = qemu_plugin_insn_size(instruction);
        for (size_t j = 0; j < size && j < 4; j++) hex += sprintf(hex, "%02x", bytes[j]);
        if (l2.lines) qemu_plugin_register_vcpu_mem_cb(instruction, on_access, NO_REGISTERS, READS_AND_WRITES, NULL);
    }
    block->pc = qemu_plugin_tb_vaddr(translated);
    block->next = blocks; /* QEMU translates under a lock. */
    blocks = block;
    if (threads > 1)
        qemu_plugin_register_vcpu_tb_exec_cb(translated, on_execute, NO_REGISTERS, block);
    else
        qemu_plugin_register_vcpu_tb_exec_inline(translated, INLINE_ADD_U64, block->counts, 1);
}

static void report(const struct block *block) {
    uint64_t total = 0;
    for (int i = 0; i < threads; i++) total += block->counts[i];
    if (!total) return;
    fprintf(out, "B %" PRIx64, block->pc);
    for (int i = 0; i < threads; i++) fprintf(out, "%c%" PRIu64, i ? ',' : ' ', block->counts[i]);
    fprintf(out, "%s\n", block->hex);
}

static void on_syscall(plugin_id id, unsigned thread, int64_t number, uint64_t mark, uint64_t a2, uint64_t a3,
                       uint64_t a4, uint64_t a5, uint64_t a6, uint64_t a7, uint64_t a8) {
    if (number != umask_number || (mark != MARK_BEGIN && mark != MARK_END)) return;
    for (struct block *block = blocks; block; block = block->next) {
        if (mark == MARK_END) report(block);
        memset(block->counts, 0, sizeof block->counts);
    }
    if (mark == MARK_END) fprintf(out, "END %" PRIu64 " %" PRIu64 "\n", l1.misses, l2.misses);
    fflush(out);
    l1.misses = l2.misses = 0;
    started = 1;
}

/* `info` points to a structure whose first member is the name of the guest's architecture. */
int qemu_plugin_install(plugin_id id, const char *const *info, int argc, char **argv) {
    umask_number = strcmp(*info, "aarch64") ? 60 : 166;
    for (int i = 0; i < argc; i++) {
        if (!strncmp(argv[i], "out=", 4)) out = fopen(argv[i] + 4, "w");
        if (!strncmp(argv[i], "l1=", 3)) create_cache(&l1, argv[i] + 3, L1_WAYS);
        if (!strncmp(argv[i], "l2=", 3)) create_cache(&l2, argv[i] + 3, L2_WAYS);
        if (!strcmp(argv[i], "threads=on")) threads = MAX_THREADS;
    }
    if (!out || !l1.lines != !l2.lines) {
        fputs("The plugin needs out=WRITABLE_FILE, and both l1= and l2= or neither.\n", stderr);
        return 1;
    }
    qemu_plugin_register_vcpu_tb_trans_cb(id, on_translate);
    qemu_plugin_register_vcpu_syscall_cb(id, on_syscall);
    return 0;
}
