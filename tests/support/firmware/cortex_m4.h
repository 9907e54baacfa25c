/* Starts QEMU's mps2-an386 board, and measures instructions and stack there. */

#define REGISTER(address) (*(volatile unsigned *)(address))
#define COPROCESSOR_ACCESS REGISTER(0xE000ED88u)
#define TICK_CONTROL REGISTER(0xE000E010u)
#define TICK_RELOAD REGISTER(0xE000E014u)
#define TICK_VALUE REGISTER(0xE000E018u)
#define MOST_TICKS 0xFFFFFFu
#define INSTRUCTIONS_FOR_A_TICK 40 /* the clock has 25 MHz, and -icount gives each instruction 1 ns */
#define PAINT 0xA5C3E1F7u
#define PAINTED_WORDS 2048

extern void _start(void);

static void reset(void)
{
    COPROCESSOR_ACCESS |= 0xFu << 20; /* switches the FPU on */
    TICK_RELOAD = MOST_TICKS;
    TICK_CONTROL = 5; /* on, with the processor's clock */
    _start();
}

__attribute__((section(".vectors"), used)) static const struct {
    unsigned stack_top;
    void (*reset)(void);
} vectors = {0x20400000u, reset};

static volatile unsigned *stack_top;

/* The stack below the caller is painted first, so that what the call has overwritten shows. */
#define MEASURE(cost, call)                                                             \
    do {                                                                                \
        unsigned before;                                                                \
        __asm__ volatile("mov %0, sp" : "=r"(stack_top));                               \
        for (int i = 1; i <= PAINTED_WORDS; i++) stack_top[-i] = PAINT;                 \
        before = TICK_VALUE;                                                            \
        call;                                                                           \
        (cost) = (int)((before - TICK_VALUE) & MOST_TICKS) * INSTRUCTIONS_FOR_A_TICK;   \
    } while (0)

__attribute__((always_inline)) static inline int stack_used(void)
{
    int words = PAINTED_WORDS;
    while (words > 0 && stack_top[-words] == PAINT) words--;
    return 4 * words;
}
