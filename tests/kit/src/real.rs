//! The real logs, their true counts, and stand-ins for the files that cannot be shipped.

use std::fs;
use std::io::Read;
use std::path::{Path, PathBuf};

use object::elf;
use object::write::elf::{FileHeader, ProgramHeader, SectionHeader, Sym, Writer};

use crate::Scratch;

pub fn in_repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2).unwrap().join(path)
}

pub fn in_shared(path: &str) -> PathBuf {
    let path = in_repository("../shared").join(path);
    assert!(path.parent().unwrap().exists(), "the second tier needs {}", path.display());
    path
}

/// A text file, which may be there only with `.xz` after its name.
pub fn read_text(path: &Path) -> String {
    let bytes = fs::read(path).unwrap_or_else(|_| {
        let (packed, mut bytes) = (fs::read(format!("{}.xz", path.display())).unwrap(), Vec::new());
        lzma_rust2::XzReader::new(&packed[..], true).read_to_end(&mut bytes).unwrap();
        bytes
    });
    String::from_utf8_lossy(&bytes).into_owned()
}

/// The lines of a truth file: samples, event, image and function.
pub fn truth(path: &Path) -> Vec<(u64, String, String, String)> {
    let row = |line: &str| match line.split(' ').collect::<Vec<_>>()[..] {
        [samples, event, image, function] => {
            (samples.parse().unwrap(), event.into(), image.into(), function.into())
        }
        _ => panic!("{}: {line}", path.display()),
    };
    read_text(path).lines().filter(|line| !line.starts_with('#')).map(row).collect()
}

/// Fills `root` in `scratch` with the workloads, and files that have the headers and symbols of
/// the system on which `log` was recorded.
pub fn stand_in_root(scratch: &Scratch, log: &str) {
    scratch.sh("rm -rf root; cp -R $SHARED/logs/freebsd-12.1/sysroot root; chmod -R u+w root");
    let kernel = match log {
        "stock-system" => "kernel-stock",
        _ if log.ends_with("-pageshift") => "kernel-pageshift",
        _ => "kernel",
    };
    for name in [kernel, "ld-elf.so.1", "libc.so.7", "libthr.so.3", "marklog", "pmcstat", "runcmds"]
    {
        let listing = read_text(&in_shared(&format!("logs/freebsd-12.1/symbols/{name}.txt")));
        let lines: Vec<Vec<_>> = listing.lines().map(|line| line.split(' ').collect()).collect();
        scratch.write(&format!("root{}", lines[0][1]), stand_in(&lines));
    }
}

fn stand_in(lines: &[Vec<&str>]) -> Vec<u8> {
    let hex = |text: &str| u64::from_str_radix(text.trim_start_matches("0x"), 16).unwrap();
    let of = |key: &'static str| lines.iter().filter(move |line| line[0] == key);
    let loads: Vec<_> = of("phdr").filter(|line| line[1] == "LOAD").collect();
    let interpreter = of("interp").next().map(|line| format!("{}\0", line[1]));
    let functions: Vec<_> = lines.iter().filter(|line| line[0].len() == 16).collect();
    let mut bytes = Vec::new();
    let mut writer = Writer::new(object::Endianness::Little, true, &mut bytes);
    writer.reserve_file_header();
    writer.reserve_program_headers(loads.len() as u32 + u32::from(interpreter.is_some()));
    let interpreter = interpreter.map(|path| (writer.reserve(path.len(), 1) as u64, path));
    writer.reserve_null_section_index();
    let sections: Vec<_> = of("section")
        .map(|line| {
            (
                writer.add_section_name(line[1].as_bytes()),
                writer.reserve_section_index(),
                hex(line[2]),
                hex(line[3]),
            )
        })
        .collect();
    writer.reserve_null_symbol_index();
    let names: Vec<_> =
        functions.iter().map(|line| writer.add_string(line[3].as_bytes())).collect();
    functions.iter().for_each(|_| _ = writer.reserve_symbol_index(None));
    writer.reserve_symtab_section_index();
    writer.reserve_symtab();
    writer.reserve_strtab_section_index();
    writer.reserve_strtab();
    writer.reserve_shstrtab_section_index();
    writer.reserve_shstrtab();
    writer.reserve_section_headers();

    let e_type = if lines[1][1] == "DYN" { elf::ET_DYN } else { elf::ET_EXEC };
    let (os_abi, e_entry) = (elf::ELFOSABI_FREEBSD, hex(lines[2][1]));
    let header = FileHeader {
        os_abi,
        abi_version: 0,
        e_type,
        e_machine: elf::EM_X86_64,
        e_entry,
        e_flags: 0,
    };
    writer.write_file_header(&header).unwrap();
    writer.write_align_program_headers();
    let mut segment =
        |p_type, p_flags, [p_offset, p_vaddr, p_filesz, p_memsz, p_align]: [u64; 5]| {
            let header = ProgramHeader {
                p_type,
                p_flags,
                p_offset,
                p_vaddr,
                p_paddr: 0,
                p_filesz,
                p_memsz,
                p_align,
            };
            writer.write_program_header(&header);
        };
    for line in loads {
        let flags = if line[2].contains('x') { elf::PF_R | elf::PF_X } else { elf::PF_R };
        // It holds no code, so its segments take no room in the file.
        segment(elf::PT_LOAD, flags, [hex(line[3]), hex(line[4]), 0, hex(line[6]), hex(line[7])]);
    }
    if let Some((offset, path)) = interpreter {
        segment(elf::PT_INTERP, elf::PF_R, [offset, 0, path.len() as u64, 0, 1]);
        writer.write(path.as_bytes());
    }
    writer.write_null_symbol();
    for (line, name) in functions.iter().zip(names) {
        let (st_value, st_size) = (hex(line[0]), hex(line[1]));
        let section =
            sections.iter().find(|section| (section.2..section.2 + section.3).contains(&st_value));
        let binding = match line[2] {
            "W" => elf::STB_WEAK,
            "t" => elf::STB_LOCAL,
            _ => elf::STB_GLOBAL,
        };
        let (name, section, st_info) =
            (Some(name), section.map(|section| section.1), binding << 4 | elf::STT_FUNC);
        writer.write_symbol(&Sym {
            name,
            section,
            st_info,
            st_other: 0,
            st_shndx: elf::SHN_ABS,
            st_value,
            st_size,
        });
    }
    writer.write_strtab();
    writer.write_shstrtab();
    writer.write_null_section_header();
    for (name, _, sh_addr, sh_size) in sections {
        writer.write_section_header(&SectionHeader {
            name: Some(name),
            sh_type: elf::SHT_NOBITS,
            sh_flags: (elf::SHF_ALLOC | elf::SHF_EXECINSTR).into(),
            sh_addr,
            sh_offset: 0,
            sh_size,
            sh_link: 0,
            sh_info: 0,
            sh_addralign: 1,
            sh_entsize: 0,
        });
    }
    writer.write_symtab_section_header(1);
    writer.write_strtab_section_header();
    writer.write_shstrtab_section_header();
    bytes
}
