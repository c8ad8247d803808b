package bootimage

import (
	"bytes"
	"debug/pe"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"unicode/utf16"
)

// Firmware starts a removable medium's program with no arguments, and a kernel needs some to find its initrd.
// A loader does nothing but give them, so that an image needs no boot loader from another distribution.
type loader struct {
	// name is the file in \EFI\BOOT that firmware starts.
	name    string
	machine uint16
	// code is what GNU as makes of loader_ARCH.asm.
	code string
}

var loaders = map[string]loader{
	"amd64": {"BOOTX64.EFI", pe.IMAGE_FILE_MACHINE_AMD64, "53565741544883ec48488d1df0ffffff4889ce488b7a60488d93000200004c8d442430ff97980000004885c00f85840000004c8b64243031" +
		"c94889f24d8b4424204c8d8b001000008b83100200004889442420488d4424384889442428ff97c80000004885c0754e488b4c2438488d93" +
		"000200004c8d442430ff97980000004885c07532488b4c2430498b442418488941188b8314020000894130488d831802000048894138488b" +
		"4c243831d24531c0ff97d00000004883c448415c5f5e5bc3",
	},
	"arm64": {"BOOTAA64.EFI", pe.IMAGE_FILE_MACHINE_ARM64, "fd7bbca9f35301a9f55b02a9b3ffff10f40300aa353040f961020891e2c30091a94e40f920013fd6800300b5f61b40f9e10314aac21240f9" +
		"63064091641242b9e5e30091a96640f920013fd6600200b5e01f40f961020891e2c30091a94e40f920013fd6a00100b5e01b40f9c90e40f9" +
		"090c00f9691642b9093000b969620891091c00f9e01f40f9e1031faae2031faaa96a40f920013fd6f55b42a9f35341a9fd7bc4a8c0035fd6",
	},
}

const (
	page = 0x1000
	// The code expects its parameters, and then the kernel, this far from its own start.
	parametersOffset, kernelOffset = 0x200, page
)

// parameters are followed by the kernel's arguments, in UTF-16.
type parameters struct {
	LoadedImageProtocol       [16]byte
	KernelSize, ArgumentsSize uint32
}

// loadedImageProtocol is the GUID 5b1b31a1-9562-11d2-8e3f-00a0c969723b.
var loadedImageProtocol = [16]byte{0xa1, 0x31, 0x1b, 0x5b, 0x62, 0x95, 0xd2, 0x11, 0x8e, 0x3f, 0, 0xa0, 0xc9, 0x69, 0x72, 0x3b}

// prefix returns the start of a UEFI program, and its whole size. The kernel follows unchanged, and then zeros.
func (l loader) prefix(kernelSize int64, arguments string) (prefix []byte, size int64, err error) {
	sectionSize := RoundUp(kernelOffset+kernelSize, page)
	text := utf16.Encode([]rune(arguments + "\x00"))
	code, err := hex.DecodeString(l.code)
	if err != nil {
		return nil, 0, err
	}
	var program bytes.Buffer
	for _, part := range []struct {
		offset int
		values []any
	}{
		{0, l.headers(uint32(sectionSize))},
		{page, []any{code}},
		{page + parametersOffset, []any{parameters{loadedImageProtocol, uint32(kernelSize), uint32(2 * len(text))}, text}},
		{page + kernelOffset, nil},
	} {
		if program.Len() > part.offset {
			return nil, 0, errors.New("the kernel arguments are too long")
		}
		program.Write(make([]byte, part.offset-program.Len()))
		for _, value := range part.values {
			err = errors.Join(err, binary.Write(&program, binary.LittleEndian, value))
		}
	}
	return program.Bytes(), page + sectionSize, err
}

// headers describe a PE file with one section, which starts at the second page and is never written to.
func (l loader) headers(sectionSize uint32) []any {
	const dosHeaderSize, pe32Plus = 64, 0x20b
	optional := pe.OptionalHeader64{
		Magic: pe32Plus, Subsystem: pe.IMAGE_SUBSYSTEM_EFI_APPLICATION,
		DllCharacteristics:  pe.IMAGE_DLLCHARACTERISTICS_NX_COMPAT,
		AddressOfEntryPoint: page, BaseOfCode: page, SizeOfCode: sectionSize,
		SectionAlignment: page, FileAlignment: page,
		SizeOfHeaders: page, SizeOfImage: page + sectionSize,
		NumberOfRvaAndSizes: 16,
	}
	return []any{
		[dosHeaderSize]byte{0: 'M', 1: 'Z', 0x3c: dosHeaderSize},
		[]byte("PE\x00\x00"),
		pe.FileHeader{
			Machine: l.machine, NumberOfSections: 1, SizeOfOptionalHeader: uint16(binary.Size(optional)),
			Characteristics: pe.IMAGE_FILE_EXECUTABLE_IMAGE | pe.IMAGE_FILE_LARGE_ADDRESS_AWARE,
		},
		optional,
		pe.SectionHeader32{
			Name:           [8]byte{'.', 't', 'e', 'x', 't'},
			VirtualAddress: page, VirtualSize: sectionSize,
			PointerToRawData: page, SizeOfRawData: sectionSize,
			Characteristics: pe.IMAGE_SCN_CNT_CODE | pe.IMAGE_SCN_MEM_READ | pe.IMAGE_SCN_MEM_EXECUTE,
		},
	}
}
