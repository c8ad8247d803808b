package ops

import (
	"context"
	"errors"

	"example.com/bootsmith/internal/project"
)

// UploadPointers brings userData.uploadTo up to date with the output directory. Unless required, it does nothing without that key.
func UploadPointers(ctx context.Context, f project.Folder, required bool) error {
	// The command has already told of all that opening the files can show.
	report := f.Report
	f.Report = func(project.Event) {}
	p, err := f.Open(project.ReadFile)
	if err != nil {
		return err
	}
	if p.Cluster.UserData.UploadTo == "" && required {
		return errors.New("--upload needs userData.uploadTo in " + f.File)
	} else if p.Cluster.UserData.UploadTo == "" {
		return nil
	}
	if p, err = f.Open(project.ChangeState); err != nil {
		return err
	}
	defer p.Close()
	f.Report = report
	return p.UploadPointers(ctx)
}
