"""The protobuf formats: event files, StepStats, XPlane, HLO and Perfetto."""
