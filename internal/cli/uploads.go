package cli

import (
	"context"
	"errors"
	"path/filepath"
	"slices"

	"github.com/spf13/cobra"

	"example.com/bootsmith/internal/ops"
	"example.com/bootsmith/internal/output"
	"example.com/bootsmith/internal/project"
)

// An uploadPolicy says when a command brings userData.uploadTo up to date.
type uploadPolicy int

const (
	uploadIfChanged uploadPolicy = iota
	uploadNever
	// uploadOnSuccess only warns if it fails, and uploadOnRequest fails the command.
	uploadOnSuccess
	uploadOnRequest
)

func (a *app) notePublishedFiles(event project.Event) {
	isPublished := func(file string) bool { return filepath.Dir(file) == a.inOutput(output.PublishDir) }
	if event.Kind == project.FilesWritten || event.Kind == project.FilesRemoved {
		a.hasChangedPublished = a.hasChangedPublished || slices.ContainsFunc(event.Lines, isPublished)
	}
}

// uploadPointers follows each command, also one that has failed, as a machine may be waiting for its new config.
func (a *app) uploadPointers(cmd *cobra.Command, result error) error {
	isDue := a.hasChangedPublished || result == nil && a.upload != uploadIfChanged
	if !isDue || a.upload == uploadNever || errors.Is(result, context.Canceled) {
		return result
	}
	err := ops.UploadPointers(cmd.Context(), *a.folder, a.upload == uploadOnRequest)
	if err == nil {
		return result
	}
	if a.upload != uploadOnRequest {
		a.folder.Warn("the configs in the bucket are not up to date. Before you boot a machine, run `bootsmith render --upload`.")
	}
	if result != nil || a.upload == uploadOnSuccess {
		a.folder.Warn("%v", err)
		return result
	}
	return failure{err}
}
