// What direct.cu needs of a GPU. The tests' stand-in driver defines the same names for the CPU.

#define INLINE static __attribute__((device, always_inline, unused)) inline
#define SHARED_CODE static __attribute__((device, noinline))
// With only one block to fit on a multiprocessor, a thread has the registers to keep all its loads in flight.
#define KERNEL extern "C" __attribute__((global, launch_bounds(THREADS, 1)))
#define UNROLL _Pragma("unroll")

#define BLOCKS (u32) __nvvm_read_ptx_sreg_nctaid_x()
#define BLOCK (u32) __nvvm_read_ptx_sreg_ctaid_x()
#define THREAD (u32) __nvvm_read_ptx_sreg_tid_x()
// EACH_THREAD heads a statement that every thread of the block runs. On the CPU it is a loop.
#define EACH_THREAD

// AT is the value of a type at an address.
#define AT(type, address) (*(__attribute__((address_space(1))) type *)(address))

// any_thread waits for all threads of the block, and reports whether the condition holds in any of them.
INLINE int any_thread(int condition) { return __nvvm_bar0_or(condition); }

// store_flag writes a word that another GPU or the host may be reading. With release, whoever sees the word also sees
// what the block wrote before its last any_thread.
INLINE void store_flag(u64 address, u32 value, int release) {
  if (release) asm volatile("fence.acq_rel.sys;" ::: "memory");
  asm volatile("st.relaxed.sys.global.u32 [%0], %1;" ::"l"(address), "r"(value) : "memory");
}

// load_flag reads a word that another GPU or the host may be writing, and acquires what was released with it.
INLINE u32 load_flag(u64 address) {
  u32 value;
  asm volatile("ld.acquire.sys.global.u32 %0, [%1];" : "=r"(value) : "l"(address) : "memory");
  return value;
}

// add_halves adds two pairs of 16-bit floats.
INLINE u32 add_halves(u32 a, u32 b) {
  u32 sum;
  asm("add.f16x2 %0, %1, %2;" : "=r"(sum) : "r"(a), "r"(b));
  return sum;
}

// The multimem loads give the sum of what all ranks hold at an address, and the stores write to all ranks.

INLINE float multimem_load_float(u64 address) {
  float sum;
  asm volatile("multimem.ld_reduce.relaxed.sys.global.add.f32 %0, [%1];" : "=f"(sum) : "l"(address) : "memory");
  return sum;
}

INLINE double multimem_load_double(u64 address) {
  double sum;
  asm volatile("multimem.ld_reduce.relaxed.sys.global.add.f64 %0, [%1];" : "=d"(sum) : "l"(address) : "memory");
  return sum;
}

INLINE floats multimem_load_floats(u64 address) {
  float a, b, c, d;
  asm volatile("multimem.ld_reduce.relaxed.sys.global.add.v4.f32 {%0, %1, %2, %3}, [%4];"
               : "=f"(a), "=f"(b), "=f"(c), "=f"(d)
               : "l"(address)
               : "memory");
  return (floats){a, b, c, d};
}

INLINE void multimem_store_float(u64 address, float value) {
  asm volatile("multimem.st.relaxed.sys.global.f32 [%0], %1;" ::"l"(address), "f"(value) : "memory");
}

INLINE void multimem_store_double(u64 address, double value) {
  asm volatile("multimem.st.relaxed.sys.global.f64 [%0], %1;" ::"l"(address), "d"(value) : "memory");
}

INLINE void multimem_store_floats(u64 address, floats v) {
  asm volatile("multimem.st.relaxed.sys.global.v4.f32 [%0], {%1, %2, %3, %4};" ::"l"(address), "f"(v[0]), "f"(v[1]),
               "f"(v[2]), "f"(v[3])
               : "memory");
}
