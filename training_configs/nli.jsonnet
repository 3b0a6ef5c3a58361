// The claims preset as an archive. With settings.validation it is calibrated, and with
// settings.train and settings.epochs it is trained too.
import 'presets/claims.jsonnet'
