"""What users give: data, which all passes through `conversion`, and `arguments`."""
