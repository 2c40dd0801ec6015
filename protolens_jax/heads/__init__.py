"""From prototypes' scores to logits. Each head fits itself, applies itself and says what each score added."""
