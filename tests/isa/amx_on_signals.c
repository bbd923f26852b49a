// Lets AMX machine code run on an x86-64 CPU that lacks it: each of its instructions raises SIGILL,
// and the handler decodes it and does its work. For one thread, under Linux.
#define _GNU_SOURCE
#include <immintrin.h>
#include <signal.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <ucontext.h>

static uint8_t config[64];
static union { uint8_t u8[64]; uint16_t bf16[32]; uint32_t u32[16]; float f32[16]; } tile[8][16];
long tile_products;

static const int REGISTERS[16] = {REG_RAX, REG_RCX, REG_RDX, REG_RBX, REG_RSP, REG_RBP, REG_RSI,
    REG_RDI, REG_R8, REG_R9, REG_R10, REG_R11, REG_R12, REG_R13, REG_R14, REG_R15};
enum { NO_PREFIX, PREFIX_66, PREFIX_F3, PREFIX_F2 };

static void need_whole(int t) {
    if (t > 7 || config[0] != 1 || config[48 + t] != 16 || config[16 + 2 * t] != 64) abort();
}

static void multiply_bytes(int c, int a, int b, int a_is_signed, int b_is_signed) {
    for (int m = 0; m < 16; m++)
        for (int n = 0; n < 16; n++)
            for (int k = 0; k < 64; k++) {
                int x = tile[a][m].u8[k], y = tile[b][k / 4].u8[4 * n + k % 4];
                tile[c][m].u32[n] += (a_is_signed ? (int8_t)x : x) * (b_is_signed ? (int8_t)y : y);
            }
}

static __m128 widen(uint16_t x) { return _mm_castsi128_ps(_mm_cvtsi32_si128((uint32_t)x << 16)); }

// The CPU's own fused multiply-add does the rounding, told to flush as AMX does.
static void multiply_floats(int c, int a, int b) {
    _mm_setcsr(_mm_getcsr() | _MM_FLUSH_ZERO_ON | _MM_DENORMALS_ZERO_ON);
    for (int m = 0; m < 16; m++)
        for (int n = 0; n < 16; n++) {
            __m128 sums[2] = {_mm_setzero_ps(), _mm_setzero_ps()};
            for (int k = 0; k < 32; k++) {
                __m128 y = widen(tile[b][k / 2].bf16[2 * n + k % 2]);
                sums[k % 2] = _mm_fmadd_ss(widen(tile[a][m].bf16[k]), y, sums[k % 2]);
            }
            float *total = &tile[c][m].f32[n];
            _mm_store_ss(total, _mm_add_ss(_mm_load_ss(total), _mm_add_ss(sums[0], sums[1])));
        }
}

static void emulate(int number, siginfo_t *info, void *context) {
    greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;
    const uint8_t *code = (uint8_t *)registers[REG_RIP], *next = code + 5;
    if (code[0] != 0xC4 || (code[1] & 31) != 2) abort();
    int prefix = code[2] & 3, opcode = code[3], mode = code[4] >> 6;
    int first = code[4] >> 3 & 7, second = code[4] & 7, third = ~code[2] >> 3 & 15;
    int64_t address = 0, stride = 0;
    if (mode != 3) {
        int base = second;
        if (second == 4) {
            int index = (*next >> 3 & 7) | (~code[1] >> 3 & 8);
            stride = index == 4 ? 0 : registers[REGISTERS[index]] << (*next >> 6);
            base = *next++ & 7;
        }
        if (mode == 0 && base == 5) abort();
        address = registers[REGISTERS[base | (~code[1] >> 2 & 8)]];
        if (mode == 1) address += *(int8_t *)next, next += 1;
        if (mode == 2) address += *(int32_t *)next, next += 4;
    }
    if (opcode == 0x49 && prefix == NO_PREFIX) {  // ldtilecfg or tilerelease
        memset(tile, 0, sizeof tile);
        memset(config, 0, sizeof config);
        if (mode != 3) memcpy(config, (void *)(address + stride), sizeof config);
    } else if (opcode == 0x49 && prefix == PREFIX_F2) {
        need_whole(first);
        memset(tile[first], 0, sizeof tile[first]);
    } else if (opcode == 0x4B) {
        need_whole(first);
        for (int row = 0; row < 16; row++, address += stride)
            if (prefix == PREFIX_F3) memcpy((void *)address, &tile[first][row], 64);
            else memcpy(&tile[first][row], (void *)address, 64);
    } else {
        need_whole(first), need_whole(second), need_whole(third);
        if (first == second || first == third || second == third) abort();
        tile_products++;
        if (opcode == 0x5E)
            multiply_bytes(first, second, third, prefix >= PREFIX_F3, prefix % 2);
        else if (opcode == 0x5C && prefix == PREFIX_F3) multiply_floats(first, second, third);
        else abort();
    }
    registers[REG_RIP] = (greg_t)next;
}

void install(void) {
    struct sigaction action = {.sa_sigaction = emulate, .sa_flags = SA_SIGINFO};
    sigaction(SIGILL, &action, NULL);
}
