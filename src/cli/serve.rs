use super::Context;
use crate::error::Result;
use crate::{paths, serve};

pub(super) fn serve(context: &Context) -> Result<()> {
    serve::serve(context.location()?, paths::data_root()?)
}
