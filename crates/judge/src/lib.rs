//! Blind judging, restyling and feature sorting through a chat model or a sheet.
