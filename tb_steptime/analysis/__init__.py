"""From a run's tables to answers. Their shapes are those of `frontend/src/api.ts`."""
