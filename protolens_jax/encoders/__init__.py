"""Window encoders: a pretrained transformer, or a light table distilled from one."""
