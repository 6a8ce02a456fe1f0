//! Finds a program that has been cut short, which no checksum does that was made afterwards.

use std::{fs::File, io::Read, path::Path};

use elf::{ElfStream, endian::AnyEndian, segment::ProgramHeader};

use super::unreadable;
use crate::model::InputError;

/// A file that is not in ELF, such as a script, cannot be told to be whole, and passes.
pub fn check(path: &Path) -> Result<(), InputError> {
    let mut file = File::open(path).map_err(|error| unreadable(path, &error))?;
    let size = file.metadata().map_err(|error| unreadable(path, &error))?.len();
    let mut magic = [0; 4];
    if size > 0 && (file.read_exact(&mut magic).is_err() || magic != elf::abi::ELFMAGIC) {
        return Ok(());
    }
    // Only the segments count, as for the loader. Tools that patch a program can leave its sections' table wrong.
    let ends_in_the_file = |segment: &ProgramHeader| segment.p_offset.saturating_add(segment.p_filesz) <= size;
    let is_whole = ElfStream::<AnyEndian, _>::open_stream(file)
        .is_ok_and(|program| program.segments().iter().all(ends_in_the_file));
    if is_whole {
        Ok(())
    } else {
        Err(InputError::file(path, "this program is cut short or damaged").hint("copy it again"))
    }
}
