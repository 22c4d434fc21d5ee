/* Needs no library, so that it is small enough to keep. `hot` and `cool` work 3 to 1. */
#define KEPT __attribute__((noinline))

static long call(long number, long argument) {
#ifdef __s390x__
    register long r1 __asm__("1") = number, r2 __asm__("2") = argument;
    __asm__ volatile("svc 0" : "+d"(r2) : "d"(r1) : "memory");
    return r2;
#else
    __asm__ volatile("syscall" : "+a"(number) : "D"(argument) : "rcx", "r11", "memory");
    return number;
#endif
}

#ifdef __s390x__
enum { EXIT = 1, GETPPID = 64 };
#else
enum { EXIT = 60, GETPPID = 110 };
#endif

static volatile char pages[64 << 12];

KEPT void hot(void) { for (volatile long i = 0; i < 3 * WORK; i++) continue; }
KEPT void cool(void) { for (volatile long i = 0; i < WORK; i++) continue; }
KEPT void middle(void) { hot(); }
KEPT void touch(void) { for (unsigned i = 0; i < sizeof pages; i += 4096) pages[i] = 1; }
KEPT void ask(void) { for (long i = 0; i < WORK / 200; i++) call(GETPPID, 0); }

KEPT int main(void) {
    middle();
    touch();
    cool();
    ask();
    return 0;
}

void _start(void) { call(EXIT, main()); }
