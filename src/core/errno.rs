//! Error numbers, with the names that people search for.

use core::fmt;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Errno(pub i32);

macro_rules! named {
    ($($name:ident)*) => {
        impl Errno {
            $(pub const $name: Self = Self(libc::$name);)*
        }

        impl fmt::Display for Errno {
            fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
                match *self {
                    $(Self::$name => f.write_str(stringify!($name)),)*
                    Self(number) => write!(f, "error {number}"),
                }
            }
        }
    };
}

named!(E2BIG EACCES EAGAIN EBUSY EDQUOT EFAULT EFBIG EINTR EINVAL EIO EISDIR EMFILE ENAMETOOLONG ENOENT ENOEXEC
    ENOMEM ENOSPC ENOSYS ENOTDIR ENXIO EPERM EPIPE EROFS ESRCH);
