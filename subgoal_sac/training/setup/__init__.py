"""All that happens once, before the loop: warm-up, the teacher's episodes and the first fits."""
