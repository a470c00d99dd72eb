#include "textflag.h"

// func install()
TEXT ·install(SB), NOSPLIT, $0-0
	MOVQ  runtime·vdsoClockgettimeSym(SB), AX
	TESTQ AX, AX
	JEQ   done
	MOVQ  AX, ·kernelClockGettime(SB)
	LEAQ  wrapper<>(SB), AX
	MOVQ  AX, runtime·vdsoClockgettimeSym(SB)

done:
	RET

// wrapper is clock_gettime, with C's calling convention: the clock is in DI, and the
// address of the result in SI. It adds offsetSeconds to CLOCK_REALTIME, which is clock zero.
TEXT wrapper<>(SB), NOSPLIT|NOFRAME, $0
	PUSHQ DI
	PUSHQ SI
	PUSHQ SI                          // aligns the stack
	MOVQ  ·kernelClockGettime(SB), AX
	CALL  AX
	POPQ  SI
	POPQ  SI
	POPQ  DI
	TESTL DI, DI
	JNE   done
	MOVQ  ·offsetSeconds(SB), CX
	ADDQ  CX, (SI)

done:
	RET
