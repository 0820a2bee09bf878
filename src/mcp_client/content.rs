//! A tool's result, as the text and images that a model can take.

use rmcp::model::{CallToolResult, ContentBlock, ResourceContents};
use serde_json::Value;

/// The kinds and size that every provider accepts.
const IMAGE_TYPES: [&str; 4] = ["image/png", "image/jpeg", "image/gif", "image/webp"];
const MAX_IMAGE_BASE64: usize = 5 << 20;
const MAX_IMAGES: usize = 8;

pub(crate) struct Content {
    pub text: String,
    /// Media type and base64.
    pub images: Vec<(String, String)>,
    pub is_error: bool,
}

impl From<CallToolResult> for Content {
    fn from(result: CallToolResult) -> Self {
        let mut images = Vec::new();
        let mut texts = Vec::new();
        for block in result.content {
            texts.push(match block {
                ContentBlock::Text(block) => block.text,
                ContentBlock::Image(image) => {
                    let usable = IMAGE_TYPES.contains(&image.mime_type.as_str()) && image.data.len() <= MAX_IMAGE_BASE64;
                    if usable && images.len() < MAX_IMAGES {
                        images.push((image.mime_type, image.data));
                        "[image]".into()
                    } else {
                        format!("[{} image left out: its type, size or number is more than a model takes]", image.mime_type)
                    }
                }
                ContentBlock::Resource(embedded) => match embedded.resource {
                    ResourceContents::TextResourceContents { text, .. } => text,
                    _ => "[binary resource left out]".into(),
                },
                ContentBlock::ResourceLink(link) => format!("[{}]({})", link.name, link.uri),
                _ => "[audio or other content left out]".into(),
            });
        }
        // Most servers send the same data both ways, and it should be paid for once.
        texts.extend(
            result
                .structured_content
                .filter(|data| !is_repeated(data, &texts))
                .map(|data| data.to_string()),
        );
        Self { text: texts.join("\n"), images, is_error: result.is_error == Some(true) }
    }
}

fn is_repeated(data: &Value, texts: &[String]) -> bool {
    let wrapped = data
        .as_object()
        .filter(|members| members.len() == 1)
        .and_then(|members| members.values().next());
    texts.iter().any(|text| {
        wrapped.and_then(Value::as_str) == Some(text)
            || serde_json::from_str::<Value>(text)
                .is_ok_and(|parsed| parsed == *data || Some(&parsed) == wrapped)
    })
}
