# Has the stock Custom Script extension apply what upload.sh has uploaded, or update to it, on a VM that
# has no such extension yet.

terraform {
  required_providers {
    azurerm = {
      source  = "hashicorp/azurerm"
      version = "~> 4.0"
    }
  }
}

provider "azurerm" {
  features {}
}

variable "resource_group_name" {
  description = "The group of the VM and of the storage account."
  type        = string
}

variable "vm_name" {
  type = string
}

variable "folder_url" {
  description = "What upload.sh printed."
  type        = string
}

variable "client_id" {
  description = "A user-assigned identity that has its role from setup.sh. Without one, the system-assigned identity gets it here."
  type        = string
  default     = ""
}

variable "assign_role" {
  description = "Say false if setup.sh has given the system-assigned identity its role."
  type        = bool
  default     = true
}

variable "detach" {
  description = "Say true for settings that reboot or wait. The apply then succeeds before they have finished, and `afterboot status --wait` on the VM has the result."
  type        = bool
  default     = false
}

variable "attempt" {
  description = "Raise it to retry what failed."
  type        = number
  default     = 1
}

locals {
  url = regex("^https://(?P<account>[^.]+)[^/]+/(?P<container>[^/]+)/", var.folder_url)
}

data "azurerm_virtual_machine" "this" {
  name                = var.vm_name
  resource_group_name = var.resource_group_name
}

data "azurerm_storage_account" "hooks" {
  name                = local.url.account
  resource_group_name = var.resource_group_name
}

resource "azurerm_role_assignment" "reader" {
  count                = var.assign_role && var.client_id == "" ? 1 : 0
  scope                = "${data.azurerm_storage_account.hooks.id}/blobServices/default/containers/${local.url.container}"
  role_definition_name = "Storage Blob Data Reader"
  principal_id         = data.azurerm_virtual_machine.this.identity[0].principal_id
  principal_type       = "ServicePrincipal"
}

resource "azurerm_virtual_machine_extension" "carrier" {
  name                       = "CustomScript"
  virtual_machine_id         = data.azurerm_virtual_machine.this.id
  publisher                  = "Microsoft.Azure.Extensions"
  type                       = "CustomScript"
  type_handler_version       = "2.1"
  auto_upgrade_minor_version = true

  settings = jsonencode({
    script = base64encode("#!/bin/bash\nFOLDER_URL='${var.folder_url}' CLIENT_ID='${var.client_id}'${var.detach ? " DETACH=true" : ""}\n${file("${path.module}/../apply.sh")}")
    # This is Custom Script's own: it calls Afterboot again, which leaves finished steps alone.
    timestamp = var.attempt
  })

  # Terraform would stop waiting after 30 minutes, while the steps go on. Azure waits for 90.
  timeouts {
    create = "100m"
    update = "100m"
  }

  depends_on = [azurerm_role_assignment.reader]
}
