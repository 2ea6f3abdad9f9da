"""The `feishu_im_*` tools with which an agent sends, reads and changes messages and cards."""
