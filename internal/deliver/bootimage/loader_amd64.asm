/* The UEFI program that starts a kernel with its arguments. loader.go has its machine code, and the offsets. */
.intel_syntax noprefix
start:                                  /* rcx is this image's handle, and rdx the system table */
    push rbx
    push rsi
    push rdi
    push r12
    sub  rsp, 0x48                      /* room for six arguments, and for the two results at 0x30 and 0x38 */
    lea  rbx, [rip + start]
    mov  rsi, rcx
    mov  rdi, [rdx + 0x60]              /* the boot services */

    lea  rdx, [rbx + 0x200]             /* HandleProtocol(this image, loaded image protocol, &result) */
    lea  r8, [rsp + 0x30]
    call [rdi + 0x98]
    test rax, rax
    jnz  return
    mov  r12, [rsp + 0x30]

    xor  ecx, ecx                       /* LoadImage(false, this image, its path, kernel, size, &handle) */
    mov  rdx, rsi
    mov  r8, [r12 + 0x20]
    lea  r9, [rbx + 0x1000]
    mov  eax, [rbx + 0x210]
    mov  [rsp + 0x20], rax
    lea  rax, [rsp + 0x38]
    mov  [rsp + 0x28], rax
    call [rdi + 0xc8]
    test rax, rax
    jnz  return

    mov  rcx, [rsp + 0x38]              /* HandleProtocol(the kernel, loaded image protocol, &result) */
    lea  rdx, [rbx + 0x200]
    lea  r8, [rsp + 0x30]
    call [rdi + 0x98]
    test rax, rax
    jnz  return
    mov  rcx, [rsp + 0x30]

    mov  rax, [r12 + 0x18]              /* DeviceHandle: the kernel looks for its initrd where this program was */
    mov  [rcx + 0x18], rax
    mov  eax, [rbx + 0x214]             /* LoadOptionsSize */
    mov  [rcx + 0x30], eax
    lea  rax, [rbx + 0x218]             /* LoadOptions */
    mov  [rcx + 0x38], rax

    mov  rcx, [rsp + 0x38]              /* StartImage(the kernel, NULL, NULL) */
    xor  edx, edx
    xor  r8d, r8d
    call [rdi + 0xd0]
return:
    add  rsp, 0x48
    pop  r12
    pop  rdi
    pop  rsi
    pop  rbx
    ret
