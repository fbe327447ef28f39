package instance

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/mortise-autoscaler/mortise/api/v1alpha1"
)

const (
	mebibyte = 1 << 20
	gibibyte = 1 << 30
	gigabyte = 1_000_000_000

	rootDevice             = "/dev/xvda"
	bottlerocketDataDevice = "/dev/xvdb"
	// imageDiskGiB is the size of the kubelet's disk in the EKS images.
	imageDiskGiB        = 20
	bottlerocketRootGiB = 4
	maxVolumeGiB        = 64 * 1024
)

// Family returns the kind of image that a class boots: its amiFamily, or else its alias's.
func Family(spec *v1alpha1.EC2NodeClassSpec) v1alpha1.AMIFamily {
	if spec.AMIFamily != "" {
		return spec.AMIFamily
	}
	for _, term := range spec.AMISelectorTerms {
		if strings.HasPrefix(term.Alias, "bottlerocket@") {
			return v1alpha1.AMIFamilyBottlerocket
		}
	}
	return v1alpha1.AMIFamilyAL2023
}

// ImageDisk is an EBS volume that an image boots with.
type ImageDisk struct{ DeviceName, VolumeType string }

// Disks returns every disk of a node: the class's, and the image's others at their own size.
// Each is encrypted, gp3 and deleted with its instance, unless the class says otherwise.
func Disks(spec *v1alpha1.EC2NodeClassSpec, image []ImageDisk) []v1alpha1.BlockDeviceMapping {
	disks := slices.Clone(listedDisks(spec))
	for _, own := range image {
		if slices.ContainsFunc(disks, func(disk v1alpha1.BlockDeviceMapping) bool {
			return path.Base(disk.DeviceName) == path.Base(own.DeviceName)
		}) {
			continue
		}
		disk := v1alpha1.BlockDeviceMapping{DeviceName: own.DeviceName}
		// An image has gp2 when nobody chose, and any other type for a reason.
		if own.VolumeType != "gp2" {
			disk.EBS.VolumeType = own.VolumeType
		}
		disks = append(disks, disk)
	}
	for i := range disks {
		ebs := &disks[i].EBS
		ebs.VolumeType = cmp.Or(ebs.VolumeType, "gp3")
		ebs.Encrypted = cmp.Or(ebs.Encrypted, new(true))
		ebs.DeleteOnTermination = cmp.Or(ebs.DeleteOnTermination, new(true))
	}
	return disks
}

// listedDisks returns a class's disks, or its family's. A custom image has no default, since its devices are unknown.
func listedDisks(spec *v1alpha1.EC2NodeClassSpec) []v1alpha1.BlockDeviceMapping {
	family := Family(spec)
	switch {
	case len(spec.BlockDeviceMappings) > 0 || family == v1alpha1.AMIFamilyCustom:
		return spec.BlockDeviceMappings
	case family == v1alpha1.AMIFamilyBottlerocket:
		return []v1alpha1.BlockDeviceMapping{
			defaultDisk(rootDevice, bottlerocketRootGiB), defaultDisk(bottlerocketDataDevice, imageDiskGiB),
		}
	}
	return []v1alpha1.BlockDeviceMapping{defaultDisk(rootDevice, imageDiskGiB)}
}

func defaultDisk(device string, sizeGiB int64) v1alpha1.BlockDeviceMapping {
	size := resource.NewQuantity(sizeGiB*gibibyte, resource.BinarySI)
	return v1alpha1.BlockDeviceMapping{DeviceName: device, EBS: v1alpha1.EBS{VolumeSize: size}}
}

// VolumeGiB rounds a size up to the whole GiB in which EBS sells volumes.
func VolumeGiB(size resource.Quantity) int64 {
	return (size.Value() + gibibyte - 1) / gibibyte
}

// imageDevices returns the devices that a family's image always has. The kubelet's is last.
func imageDevices(spec *v1alpha1.EC2NodeClassSpec) []string {
	switch family := Family(spec); {
	case family == v1alpha1.AMIFamilyBottlerocket:
		return []string{rootDevice, bottlerocketDataDevice}
	case family == v1alpha1.AMIFamilyCustom && len(spec.BlockDeviceMappings) > 0:
		return []string{spec.BlockDeviceMappings[0].DeviceName}
	}
	return []string{rootDevice}
}

// measureDisks returns the size of the kubelet's disk, and how many volumes a node boots with.
func measureDisks(spec *v1alpha1.EC2NodeClassSpec) (kubeletBytes, volumes int64, err error) {
	sizes := map[string]int64{}
	var kubeletDevice string
	for _, device := range imageDevices(spec) {
		sizes[device], kubeletDevice = 0, device
	}
	for i, disk := range listedDisks(spec) {
		if disk.RootVolume {
			kubeletDevice = disk.DeviceName
		}
		sizes[disk.DeviceName] = 0
		if size := disk.EBS.VolumeSize; size != nil {
			if size.Sign() <= 0 || size.CmpInt64(maxVolumeGiB*gibibyte) > 0 {
				return 0, 0, fmt.Errorf("spec.blockDeviceMappings[%d].ebs.volumeSize: %s is not between 1Gi and 64Ti", i, size)
			}
			sizes[disk.DeviceName] = VolumeGiB(*size)
		}
	}
	return cmp.Or(sizes[kubeletDevice], imageDiskGiB) * gibibyte, int64(len(sizes)), nil
}

// filesystemBytes allows for partitions and the filesystem's own tables, so
// that a pod which asks for nearly the whole disk is not planned onto it.
func filesystemBytes(diskBytes int64) int64 {
	return diskBytes - diskBytes/1000 - 128*mebibyte
}
