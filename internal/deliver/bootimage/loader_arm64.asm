/* The UEFI program that starts a kernel with its arguments. loader.go has its machine code, and the offsets. */
start:                                  /* x0 is this image's handle, and x1 the system table */
    stp  x29, x30, [sp, -0x40]!         /* with room for the two results at 0x30 and 0x38 */
    stp  x19, x20, [sp, 0x10]
    stp  x21, x22, [sp, 0x20]
    adr  x19, start
    mov  x20, x0
    ldr  x21, [x1, 0x60]                /* the boot services */

    add  x1, x19, 0x200                 /* HandleProtocol(this image, loaded image protocol, &result) */
    add  x2, sp, 0x30
    ldr  x9, [x21, 0x98]
    blr  x9
    cbnz x0, return
    ldr  x22, [sp, 0x30]

    mov  x1, x20                        /* LoadImage(false, this image, its path, kernel, size, &handle) */
    ldr  x2, [x22, 0x20]
    add  x3, x19, 0x1000
    ldr  w4, [x19, 0x210]
    add  x5, sp, 0x38
    ldr  x9, [x21, 0xc8]
    blr  x9
    cbnz x0, return

    ldr  x0, [sp, 0x38]                 /* HandleProtocol(the kernel, loaded image protocol, &result) */
    add  x1, x19, 0x200
    add  x2, sp, 0x30
    ldr  x9, [x21, 0x98]
    blr  x9
    cbnz x0, return
    ldr  x0, [sp, 0x30]

    ldr  x9, [x22, 0x18]                /* DeviceHandle: the kernel looks for its initrd where this program was */
    str  x9, [x0, 0x18]
    ldr  w9, [x19, 0x214]               /* LoadOptionsSize */
    str  w9, [x0, 0x30]
    add  x9, x19, 0x218                 /* LoadOptions */
    str  x9, [x0, 0x38]

    ldr  x0, [sp, 0x38]                 /* StartImage(the kernel, NULL, NULL) */
    mov  x1, xzr
    mov  x2, xzr
    ldr  x9, [x21, 0xd0]
    blr  x9
return:
    ldp  x21, x22, [sp, 0x20]
    ldp  x19, x20, [sp, 0x10]
    ldp  x29, x30, [sp], 0x40
    ret
